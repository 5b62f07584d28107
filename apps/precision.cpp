#include "precision.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "terminal.h"

#include "mantissa/ops/runtime.h"

namespace mantissa::apps {
namespace {

amp::Policy base_policy(const PrecisionFlags& flags, bool bf16_is_faster) {
  const amp::Policy file = flags.policy_file ? amp::load_policy(*flags.policy_file) : amp::Policy::fp32();
  amp::OptLevel level = file.level() == amp::OptLevel::O0 ? amp::OptLevel::O1 : file.level();
  if (flags.opt_level) level = amp::parse_opt_level(*flags.opt_level);
  if (flags.precision != "auto") return file.with_precision(flags.precision, level);
  if (flags.policy_file) return file.with_precision(file.precision(), level);

  // These flags mean nothing in fp32, so whoever gives one wants 16 bits.
  const bool wants_16_bits =
      flags.opt_level || !flags.allow.empty() || !flags.deny.empty() || !flags.exempt.empty();
  return amp::Policy(wants_16_bits || bf16_is_faster ? DType::bf16 : DType::f32, level);
}

/// Nothing if the policy is to decide.
std::optional<amp::LossScaling> choose_loss_scaling(const PrecisionFlags& flags) {
  if (!flags.loss_scale) return {};
  const std::string& text = *flags.loss_scale;
  if (text == "dynamic") return amp::LossScaling();
  double scale = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), scale).ptr != text.data() + text.size() ||
      !(scale > 0)) {
    throw InputError("--loss-scale takes 'dynamic' or a positive number, such as 1024, but got ",
                     in_quotes(text));
  }
  return amp::LossScaling::fixed(scale);
}

}  // namespace

Device choose_device(const PrecisionFlags& flags) {
  if (flags.threads) set_num_threads(*flags.threads);
  set_deterministic(!flags.nondeterministic);
  const bool cuda = flags.device == "cuda" || (flags.device == "auto" && is_available(Device::cuda));
  const Device device = cuda ? Device::cuda : Device::cpu;
  require_available(device);
  return device;
}

amp::Policy choose_policy(const PrecisionFlags& flags, Device device, bool model_gains_from_cpu_bf16) {
  if (!flags.output_fused.empty()) {
    throw InputError(
        "--output-fused applies only to FP8 precisions, which this version does not have; leave it out");
  }
  const bool gains_from_bf16 = device == Device::cuda || model_gains_from_cpu_bf16;
  amp::Policy policy = base_policy(flags, gains_from_bf16 && has_native_products(device, DType::bf16));
  for (const std::string& op : flags.allow) {
    if (std::ranges::count(flags.deny, op) > 0)
      throw InputError(in_quotes(op), " is in both --allow and --deny; keep it in one");
    policy = policy.allow(op);
  }
  for (const std::string& op : flags.deny) policy = policy.deny(op);
  for (const std::string& layers : flags.exempt) policy = policy.exempt(layers);
  return policy;
}

train::TrainerOptions choose_trainer_options(const PrecisionFlags& flags) {
  return {.loss_scaling = choose_loss_scaling(flags), .graph = !flags.no_graph};
}

std::string describe_device(const PrecisionFlags& flags, Device device) {
  if (device == Device::cuda) {
    return concat(device, ", ", device_name(device), flags.no_graph ? ", without graphs" : ", with graphs",
                  flags.nondeterministic ? ", not deterministic" : "");
  }
  return concat(device, ", ", cpu_instruction_set(), ", ", num_threads(),
                num_threads() == 1 ? " thread" : " threads",
                flags.device == "auto" ? concat(" (no GPU: ", why_unavailable(Device::cuda), ")") : "");
}

bool is_emulated(const amp::Policy& policy, Device device) {
  return !(policy.uses_tf32() ? has_native_tf32(device) : has_native_products(device, policy.dtype()));
}

std::string describe_loss_scaling(const amp::LossScaling& scaling) {
  if (scaling.min_scale < scaling.max_scale)
    return fmt::format("dynamic loss scale from {}", scaling.initial_scale);
  return scaling.initial_scale == 1 ? "no loss scaling" : fmt::format("loss scale {}", scaling.initial_scale);
}

std::string describe_precision(const train::Trainer& trainer, Device device) {
  const amp::Policy& policy = trainer.policy();
  std::vector<std::string> parts{concat(policy.precision(), " (", policy.level(), ")")};
  if (is_emulated(policy, device)) parts.emplace_back("emulated by rounding fp32 arithmetic");
  parts.push_back(describe_loss_scaling(trainer.scaler().scaling()));
  for (const OpDef* op : policy.allowed()) parts.push_back(concat(op->name(), " allowed"));
  for (const OpDef* op : policy.denied()) parts.push_back(concat(op->name(), " denied"));
  for (const amp::LayerRule& rule : policy.layer_rules())
    parts.push_back(concat(rule.pattern, " in ", amp::precision_name(rule.dtype)));
  return join(parts);
}

std::string plan_table(const std::vector<amp::PlannedOp>& plan) {
  const auto name_of = [](DType dtype) {
    return is_floating(dtype) ? amp::precision_name(dtype) : to_string(dtype);
  };
  std::vector<std::vector<std::string>> rows{{"layer", "op", "inputs", "output", "shape", "kernel"}};
  for (const amp::PlannedOp& op : plan) {
    std::vector<std::string> inputs(op.input_dtypes.size());
    std::ranges::transform(op.input_dtypes, inputs.begin(), name_of);
    if (op.tf32) std::fill_n(inputs.begin(), std::min<size_t>(inputs.size(), 2), "tf32");
    rows.push_back({op.layer.empty() ? "-" : op.layer, op.op, join(inputs), name_of(op.output_dtype),
                    to_string(op.output_shape), op.emulated ? op.kernel + ", emulated" : op.kernel});
  }
  return aligned_table(rows);
}

}  // namespace mantissa::apps
