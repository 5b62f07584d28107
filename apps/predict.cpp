#include "predict.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "saved_run.h"
#include "terminal.h"
#include "translate.h"

#include "mantissa/autograd/functions.h"
#include "mantissa/data/image_file.h"
#include "mantissa/data/image_loader.h"

namespace mantissa::apps {
namespace {

using Json = nlohmann::ordered_json;

void print_json(const Json& json) { print_line(json.dump(-1, ' ', false, Json::error_handler_t::replace)); }

/// With the lines of standard input in place of "-".
std::vector<std::string> expanded(const std::vector<std::string>& arguments) {
  std::vector<std::string> inputs;
  for (const std::string& argument : arguments) {
    const std::vector<std::string> lines =
        argument == "-" ? data::read_standard_input() : std::vector{argument};
    inputs.insert(inputs.end(), lines.begin(), lines.end());
  }
  return inputs;
}

void classify(const SavedRun& run, const std::vector<std::string>& files, Device device, bool as_json) {
  const ClassifierConfig& config = run.config;
  // All are read first, so that a bad one leaves no half-printed answer.
  std::vector<Tensor> images(files.size());
  std::ranges::transform(files, images.begin(), [&](const std::string& file) {
    return data::read_image(file, config.channels, config.size);
  });
  data::ImageLoader loader({stack(images), zeros({std::ssize(files)}, {DType::i64})},
                           {.batch_size = 128,
                            .shuffle = false,
                            .mean = config.pixel_mean,
                            .deviation = config.pixel_deviation,
                            .device = device});
  auto file = files.begin();
  for (const auto& batch : loader) {
    const Tensor logits = (*run.classifier)(batch.inputs);
    const amp::Autocast strict(amp::Policy::fp32());
    const Tensor shares = softmax(cast(logits, DType::f32), 1).on(Device::cpu);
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

void translate(SavedRun& run, const std::vector<std::string>& sentences, bool as_json) {
  const Translator translator{std::move(run.bart), data::load_tokenizer(run.folder)};
  if (!translator.tokenizer)
    throw InputError(run.folder, " has neither ", data::sentencepiece_file, " nor ", data::byte_pair_file,
                     ", so text cannot be read");
  translator.check();
  for (size_t i = 0; i < sentences.size(); ++i) {
    if (!data::is_utf8(sentences[i])) throw InputError("sentence ", i + 1, " is not UTF-8");
  }
  const Translations translations = translator.translate(sentences);
  if (translations.cut > 0)
    std::cerr << "mantissa: cut " << translations.cut << " of the sentences to "
              << translator.model->config().max_position_embeddings << " tokens\n";
  for (size_t i = 0; i < sentences.size(); ++i)
    as_json ? print_json({{"input", sentences[i]}, {"translation", translations.sentences[i]}})
            : print_line(printable(translations.sentences[i]));
}

}  // namespace

void predict(const PredictFlags& flags) {
  const Device device = choose_device(flags.precision);
  SavedRun run(flags.run);
  run.model().set_device(device);
  const amp::ResolvedPolicy policy(
      choose_policy(flags.precision, Device::cpu, /*model_gains_from_cpu_bf16=*/false), run.model());
  run.model().set_dtype([&](const Scope& layer) { return policy.weight_dtype(layer); });
  std::vector<std::string> inputs = expanded(flags.inputs);
  if (run.classifier) std::erase_if(inputs, data::is_blank);
  if (inputs.empty()) return;
  const amp::Autocast autocast(policy);
  run.bart ? translate(run, inputs, flags.json) : classify(run, inputs, device, flags.json);
}

}  // namespace mantissa::apps
