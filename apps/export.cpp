#include "export.h"

#include "saved_run.h"
#include "terminal.h"

#include "mantissa/amp/autocast.h"
#include "mantissa/nn/onnx.h"
#include "mantissa/ops/creation.h"

namespace mantissa::apps {
namespace {

using Tensors = std::vector<Tensor>;

/// The run's lists and layer rules, around fp16, which is the only narrow type that opset 17 computes in.
amp::Policy in_fp16(const amp::Policy& trained) {
  amp::Policy policy =
      amp::Policy::fp16(trained.level() >= amp::OptLevel::O2 ? amp::OptLevel::O2 : amp::OptLevel::O1);
  for (const OpDef* op : trained.allowed()) policy = policy.allow(op->name());
  for (const OpDef* op : trained.denied()) policy = policy.deny(op->name());
  for (const amp::LayerRule& rule : trained.layer_rules()) {
    const bool is_wide = rule.dtype ? rule.dtype == DType::f32 : trained.recipe() == nullptr;
    policy = policy.with_layers(rule.pattern, is_wide ? DType::f32 : DType::f16);
  }
  return policy;
}

std::vector<nn::OnnxInput> inputs_of(const SavedRun& run) {
  if (run.classifier)
    return {{"images", zeros({2, run.config.channels, run.config.size.height, run.config.size.width})}};
  const Tensor ids = zeros({2, 2}, {DType::i64});
  return {{"input_ids", ids, {{0, "batch"}, {1, "source_length"}}},
          {"attention_mask", ones({2, 2}, {DType::i64}), {{0, "batch"}, {1, "source_length"}}},
          {"decoder_input_ids", ids, {{0, "batch"}, {1, "target_length"}}}};
}

}  // namespace

void export_run(const ExportFlags& flags) {
  const std::filesystem::path file = flags.onnx;
  if (std::filesystem::exists(file) && file.extension() != ".onnx")
    throw InputError(file, " exists and is no .onnx file; choose another name");
  const SavedRun run(flags.run);
  std::optional<amp::ResolvedPolicy> casts;
  if (flags.mixed) casts.emplace(in_fp16(run.policy()), run.model());
  const std::vector<nn::OnnxInput> inputs = inputs_of(run);
  const auto forward = [&](const Tensors& x) {
    return Tensors{run.bart ? (*run.bart)(x[0], x[1], x[2]) : (*run.classifier)(x[0])};
  };
  nn::export_onnx(run.model(), inputs, forward, file,
                  {.output_names = {"logits"}, .mixed = casts ? &*casts : nullptr});

  std::vector<std::string> names;
  names.reserve(inputs.size());
  for (const nn::OnnxInput& input : inputs) names.push_back(input.name);
  print_line(concat("wrote ", file, ", from ", join(names), " to logits, in ",
                    casts ? "fp16 under " + to_json(casts->policy()) : "fp32"));
  if (run.classifier)
    print_line(concat("give it (pixel / 255 - ", run.config.pixel_mean.at(0), ") / ",
                      run.config.pixel_deviation.at(0)));
}

}  // namespace mantissa::apps
