#include "common/precision.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <charconv>

#include "mantissa/core/ranks.h"
#include "mantissa/models/language_model.h"
#include "mantissa/ops/runtime.h"

namespace mantissa::apps {
namespace {

amp::Policy with_precision_flags(const PrecisionFlags& flags, bool bf16_is_faster) {
  amp::Policy file = base_policy(flags);
  if (flags.precision != "auto") {
    const amp::Policy named = file.with_precision(flags.precision);
    const bool keeps_level = file.level() > amp::OptLevel::O1 && named.dtype() != DType::f32;
    return keeps_level ? named.with_level(file.level()) : named;
  }
  if (flags.policy_file) return file;
  // These flags mean nothing in fp32, so whoever gives one wants something narrower.
  if (flags.forward_format || flags.gradient_format) return amp::Policy::named("fp8");
  const bool wants_16_bits =
      flags.opt_level || !flags.allow.empty() || !flags.deny.empty() || !flags.exempt.empty();
  return amp::Policy(wants_16_bits || bf16_is_faster ? DType::bf16 : DType::f32);
}

amp::Policy with_recipe_flags(const amp::Policy& policy, const PrecisionFlags& flags) {
  if (!flags.forward_format && !flags.gradient_format && !flags.emulate && flags.output_fused.empty())
    return policy;
  if (policy.recipe() == nullptr) {
    throw InputError(
        "--forward-format, --gradient-format, --output-fused and --emulate need a recipe, such as "
        "--precision fp8, but the precision is ",
        policy.precision());
  }
  amp::Recipe recipe = *policy.recipe();
  if (flags.forward_format) recipe = recipe.with_forward_format(NumberFormat::parse(*flags.forward_format));
  if (flags.gradient_format)
    recipe = recipe.with_gradient_format(NumberFormat::parse(*flags.gradient_format));
  amp::Policy edited = policy.with_recipe(recipe).with_emulation(flags.emulate || policy.forces_emulation());
  for (const std::string& layers : flags.output_fused) edited = edited.output_fused(layers);
  return edited;
}

/// Whether a recipe's linear layers reach a GPU's FP8 units in their forward pass.
bool uses_fp8_units(const amp::Policy& policy, Device device) {
  const auto dtype_at = [&](Site site) {
    const auto& quantizer = policy.recipe()->products[site];
    return quantizer ? ops::exact_dtype(*quantizer) : DType::f32;
  };
  const auto [lower, higher] = std::minmax({dtype_at(Site::forward_input), dtype_at(Site::forward_weight)});
  return lower == DType::e4m3 && is_8_bit(higher) && !policy.forces_emulation() &&
         has_native_products(device, lower);
}

/// Gives nothing without --loss-scale, so that the policy decides.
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

amp::Policy base_policy(const PrecisionFlags& flags) {
  if (!flags.policy_file) return amp::Policy::fp32();
  if (!flags.policy_file->starts_with("{\"")) return amp::load_policy(*flags.policy_file);
  try {
    return amp::parse_policy(*flags.policy_file);
  } catch (const InputError& error) {
    throw InputError("cannot use the JSON of --policy: ", error.what());
  }
}

amp::Policy choose_policy(const PrecisionFlags& flags, Device device, bool model_gains_from_cpu_bf16) {
  const bool gains_from_bf16 = device == Device::cuda || model_gains_from_cpu_bf16;
  amp::Policy policy =
      with_precision_flags(flags, gains_from_bf16 && has_native_products(device, DType::bf16));
  if (flags.opt_level) {
    const amp::OptLevel level = amp::parse_opt_level(*flags.opt_level);
    policy = flags.is_level_optional ? amp::with_level_if_narrow(policy, level) : policy.with_level(level);
  }
  policy = with_recipe_flags(policy, flags);
  for (const std::string& op : flags.allow) {
    if (std::ranges::count(flags.deny, op) > 0)
      throw InputError(in_quotes(op), " is in both --allow and --deny; keep it in one");
    policy = policy.allow(op);
  }
  for (const std::string& op : flags.deny) policy = policy.deny(op);
  for (const std::string& layers : flags.exempt) policy = policy.exempt(layers);
  return policy;
}

amp::Policy with_head_rule(const amp::Policy& policy, bool is_rounded) {
  const auto covers_head = [](const amp::LayerRule& rule) {
    return fnmatch(rule.pattern.c_str(), models::head_layer, 0) == 0;
  };
  if (policy.recipe() == nullptr) return policy;
  if (is_rounded) return policy.lower(models::head_layer);
  return std::ranges::any_of(policy.layer_rules(), covers_head) ? policy : policy.exempt(models::head_layer);
}

train::TrainerOptions choose_trainer_options(const PrecisionFlags& flags) {
  return {.loss_scaling = choose_loss_scaling(flags), .graph = !flags.no_graph};
}

std::string describe_device(const PrecisionFlags& flags, Device device) {
  const std::string where =
      concat(device, ranks().count > 1 ? concat(" on each of ", ranks().count, " ranks") : "");
  if (device == Device::cuda) {
    return concat(where, ", ", device_name(device), flags.no_graph ? ", without graphs" : ", with graphs",
                  flags.nondeterministic ? ", not deterministic" : "");
  }
  return concat(where, ", ", cpu_instruction_set(), ", ", num_threads(),
                num_threads() == 1 ? " thread" : " threads",
                flags.device == "auto" ? concat(" (no GPU: ", why_unavailable(Device::cuda), ")") : "");
}

bool is_emulated(const amp::Policy& policy, Device device) {
  if (policy.recipe() != nullptr) return !uses_fp8_units(policy, device);
  return !(policy.uses_tf32() ? has_native_tf32(device) : has_native_products(device, policy.dtype()));
}

std::string describe_loss_scaling(const amp::LossScaling& scaling) {
  if (scaling.min_scale < scaling.max_scale)
    return fmt::format("dynamic loss scale from {}", scaling.initial_scale);
  return scaling.initial_scale == 1 ? "no loss scaling" : fmt::format("loss scale {}", scaling.initial_scale);
}

std::string describe_precision(const train::Trainer& trainer, Device device) {
  const amp::Policy& policy = trainer.policy();
  const amp::Recipe* recipe = policy.recipe();
  const std::string carrier = recipe != nullptr ? " over " + amp::precision_name(policy.dtype()) : "";
  std::vector<std::string> parts{concat(policy.precision(), carrier, " (", policy.level(), ")")};
  if (is_emulated(policy, device)) {
    parts.emplace_back("emulated by rounding fp32 arithmetic");
  } else if (recipe != nullptr) {
    parts.emplace_back("native in linear layers and emulated elsewhere");
  }
  if (recipe != nullptr && recipe->master_dtype != DType::f32)
    parts.push_back(concat(recipe->stochastic_master ? "stochastic " : "",
                           amp::precision_name(recipe->master_dtype), " masters"));
  parts.push_back(describe_loss_scaling(trainer.scaler().scaling()));
  for (const OpDef* op : policy.allowed()) parts.push_back(concat(op->name(), " allowed"));
  for (const OpDef* op : policy.denied()) parts.push_back(concat(op->name(), " denied"));
  for (const amp::LayerRule& rule : policy.layer_rules())
    parts.push_back(rule.pattern + (rule.dtype ? " in " + amp::precision_name(*rule.dtype)
                                               : (rule.lowers ? " lowered" : " exempt")));
  for (const std::string& layers : policy.output_fused_layers()) parts.push_back(layers + " output-fused");
  return join(parts);
}

}  // namespace mantissa::apps
