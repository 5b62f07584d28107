#include "commands/predict.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "commands/json_line.h"
#include "common/terminal.h"

#include "mantissa/autograd/functions.h"
#include "mantissa/data/image_loader.h"
#include "mantissa/data/text_data.h"
#include "mantissa/train/saved_run.h"

namespace mantissa::apps {
namespace {

/// With the lines of standard input in place of "-".
std::vector<std::string> with_standard_input(const std::vector<std::string>& arguments) {
  std::vector<std::string> inputs;
  for (const std::string& argument : arguments) {
    const std::vector<std::string> lines =
        argument == "-" ? data::read_standard_input() : std::vector{argument};
    inputs.insert(inputs.end(), lines.begin(), lines.end());
  }
  return inputs;
}

void print_classes(const train::SavedRun& run, const std::vector<std::string>& files, Device device,
                   bool as_json) {
  const train::ClassifierConfig& config = run.config;
  // All are read first, so that a bad one leaves no half-printed answer.
  const Tensor images = config.read_images({files.begin(), files.end()});
  // So that large images take no more memory than training on them did.
  constexpr int64_t pixels_in_a_batch = int64_t{128} * 32 * 32;
  data::ImageLoader loader({images, zeros({std::ssize(files)}, {DType::i64})},
                           {.batch_size = std::max<int64_t>(1, pixels_in_a_batch / config.size.area()),
                            .shuffle = false,
                            .mean = config.pixel_mean,
                            .deviation = config.pixel_deviation,
                            .device = device});
  auto file = files.begin();
  for (const auto& batch : loader) {
    const Tensor logits = (*run.classifier)(batch.inputs);
    const amp::Autocast strict(amp::Policy::fp32());
    const Tensor shares = softmax(cast(logits, DType::f32), 1).detach_to(Device::cpu);
    for (int64_t row = 0; row < shares.size(0); ++row, ++file) {
      const std::vector<float> probabilities = select(shares, 0, row).to_vector();
      if (std::isnan(probabilities[0]))
        throw InputError("the model's output for ", *file,
                         " is not finite, from its weights or from too narrow a --precision");
      const auto best = std::ranges::max_element(probabilities) - probabilities.begin();
      if (as_json) {
        print_json({{"input", *file},
                    {"class", config.classes[best]},
                    {"label", best},
                    {"probabilities", probabilities}});
      } else {
        print_line(fmt::format("{}\t{}\t{:.4f}", printable(*file), printable(config.classes[best]),
                               probabilities[best]));
      }
    }
  }
}

}  // namespace

void predict(const PredictFlags& flags) {
  const Device device = choose_device(flags.precision);
  train::SavedRun run(flags.run);
  run.model().set_device(device);
  if (run.classifier && flags.generation.changes_any())
    throw InputError("the flags for generating text do not apply to an image model");
  const amp::Policy chosen = choose_policy(flags.precision, Device::cpu, /*model_gains_from_cpu_bf16=*/false);
  const amp::ResolvedPolicy policy(run.language_model ? with_head_rule(chosen, flags.round_head) : chosen,
                                   run.model());
  run.model().set_dtype([&](const Scope& layer) { return policy.weight_dtype(layer); });
  std::vector<std::string> inputs = with_standard_input(flags.inputs);
  if (run.classifier) std::erase_if(inputs, data::is_blank);
  if (inputs.empty()) return;
  const amp::Autocast autocast(policy);
  run.classifier ? print_classes(run, inputs, device, flags.json)
                 : print_generated(run, inputs, flags.generation, flags.json);
}

}  // namespace mantissa::apps
