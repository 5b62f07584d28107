#include "commands/predict.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "common/terminal.h"

#include "mantissa/autograd/functions.h"
#include "mantissa/data/image_loader.h"
#include "mantissa/train/saved_run.h"
#include "mantissa/train/translate.h"

namespace mantissa::apps {
namespace {

using Json = nlohmann::ordered_json;

void print_json(const Json& json) { print_line(json.dump(-1, ' ', false, Json::error_handler_t::replace)); }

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

void print_translations(const train::SavedRun& run, const std::vector<std::string>& sentences, bool as_json) {
  const std::unique_ptr<data::Tokenizer> tokenizer = data::load_tokenizer(run.folder);
  if (!tokenizer)
    throw InputError(run.folder, " has neither ", data::sentencepiece_file, " nor ", data::byte_pair_file,
                     ", so text cannot be read");
  const train::Translations translations = train::translate(*run.bart, *tokenizer, sentences);
  if (translations.truncated_sources > 0)
    std::cerr << "mantissa: cut " << translations.truncated_sources << " of the sentences to "
              << run.bart->config().max_position_embeddings << " tokens\n";
  if (const auto note = translations.describe_unfinished()) std::cerr << "mantissa: " << *note << '\n';
  for (size_t i = 0; i < sentences.size(); ++i) {
    Json json{{"input", sentences[i]}, {"translation", translations.sentences[i]}};
    if (translations.is_unfinished[i]) json["cut"] = true;
    as_json ? print_json(json) : print_line(printable(translations.sentences[i], /*keeps_tabs=*/true));
  }
}

}  // namespace

void predict(const PredictFlags& flags) {
  const Device device = choose_device(flags.precision);
  train::SavedRun run(flags.run);
  run.model().set_device(device);
  const amp::ResolvedPolicy policy(
      choose_policy(flags.precision, Device::cpu, /*model_gains_from_cpu_bf16=*/false), run.model());
  run.model().set_dtype([&](const Scope& layer) { return policy.weight_dtype(layer); });
  std::vector<std::string> inputs = with_standard_input(flags.inputs);
  if (run.classifier) std::erase_if(inputs, data::is_blank);
  if (inputs.empty()) return;
  const amp::Autocast autocast(policy);
  run.bart ? print_translations(run, inputs, flags.json) : print_classes(run, inputs, device, flags.json);
}

}  // namespace mantissa::apps
