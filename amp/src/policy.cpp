#include "mantissa/amp/policy.h"

#include <algorithm>

#include "presets.h"

#include "mantissa/core/messages.h"

namespace mantissa::amp {
namespace {

using OpList = std::vector<const OpDef*>;

DType floating(DType dtype) {
  if (dtype != DType::f32 && !is_16_bit(dtype))
    throw Error("a policy runs in f32, bf16 or f16, but got ", dtype, "; narrower formats take a recipe");
  return dtype;
}

std::string pattern_of(std::string_view layers) {
  if (layers.empty()) throw InputError("a layer rule needs a path, such as fc1, but got an empty one");
  return std::string(layers);
}

void move_op(std::string_view name, OpList& from, OpList& to) {
  const OpDef& op = find_op(name);
  if (op.kind() == OpKind::exact) {
    throw InputError("cannot allow or deny ", name,
                     ": it only moves or compares values, so autocast leaves it alone");
  }
  std::erase(from, &op);
  std::erase(to, &op);
  to.push_back(&op);
}

}  // namespace

std::string to_string(OptLevel level) { return concat("O", static_cast<int>(level)); }

OptLevel parse_opt_level(std::string_view name) {
  for (const OptLevel level : {OptLevel::O0, OptLevel::O1, OptLevel::O2, OptLevel::O3}) {
    if (name == to_string(level)) return level;
  }
  throw InputError("there is no opt level ", in_quotes(name), "; use O0, O1, O2 or O3, with the letter O");
}

std::string precision_name(DType dtype) {
  if (floating(dtype) == DType::f32) return "fp32";
  return dtype == DType::f16 ? "fp16" : "bf16";
}

std::string format_name(DType dtype) {
  return is_16_bit(dtype) || dtype == DType::f32 ? precision_name(dtype) : to_string(dtype);
}

DType parse_precision(std::string_view name) {
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    if (name == precision_name(dtype)) return dtype;
  }
  throw InputError("this must be fp32, bf16 or fp16, but is ", in_quotes(name));
}

std::vector<std::string> precision_names() {
  std::vector<std::string> names{"fp32", "tf32", "bf16", "fp16"};
  for (const Preset& preset : presets()) names.emplace_back(preset.name);
  return names;
}

std::string layer_pattern(std::string_view path) {
  std::string pattern;
  for (const char letter : path)
    pattern += concat(std::string_view("*?[\\").find(letter) != std::string_view::npos ? "\\" : "", letter);
  return pattern.empty() ? "*" : pattern;
}

Policy::Policy(DType dtype, OptLevel level)
    : dtype_(level == OptLevel::O0 ? DType::f32 : floating(dtype)),
      level_(dtype == DType::f32 ? OptLevel::O0 : level) {}

Policy Policy::allow(std::string_view op) const {
  Policy edited = *this;
  move_op(op, edited.denied_, edited.allowed_);
  return edited;
}

Policy Policy::deny(std::string_view op) const {
  Policy edited = *this;
  move_op(op, edited.allowed_, edited.denied_);
  return edited;
}

Policy Policy::with_layers(std::string_view layers, DType dtype) const {
  Policy edited = *this;
  edited.layer_rules_.push_back({pattern_of(layers), floating(dtype)});
  return edited;
}

Policy Policy::exempt(std::string_view layers) const {
  Policy edited = *this;
  edited.layer_rules_.push_back({pattern_of(layers)});
  return edited;
}

Policy Policy::lower(std::string_view layers) const {
  Policy edited = *this;
  edited.layer_rules_.push_back({.pattern = pattern_of(layers), .lowers = true});
  return edited;
}

Policy Policy::output_fused(std::string_view layers) const {
  Policy edited = *this;
  edited.output_fused_.push_back(pattern_of(layers));
  return edited;
}

Policy Policy::tf32() { return named("tf32"); }

Policy Policy::with_precision(std::string_view name) const {
  if (std::ranges::count(precision_names(), name) == 0)
    throw InputError("there is no precision ", in_quotes(name), "; use one of ", join(precision_names()));
  Policy edited = *this;
  edited.tf32_ = name == "tf32";
  const auto preset = std::ranges::find(presets(), name, &Preset::name);
  if (preset != presets().end()) {
    edited.dtype_ = preset->dtype;
    return edited.with_level(preset->level).with_recipe(preset->recipe);
  }
  edited.dtype_ = edited.tf32_ ? DType::f32 : parse_precision(name);
  edited.recipe_ = nullptr;
  return edited.with_level(edited.dtype_ == DType::f32 ? OptLevel::O0 : OptLevel::O1);
}

Policy Policy::with_level(OptLevel level) const {
  if (dtype_ == DType::f32 && level != OptLevel::O0) {
    throw InputError("the opt level ", level, " says how much runs in 16 bits, but the precision is ",
                     tf32_ ? "tf32" : "fp32", "; choose bf16 or fp16, or leave the level out");
  }
  const Policy plain(dtype_, level);
  Policy edited = *this;
  edited.dtype_ = plain.dtype_;
  edited.level_ = plain.level_;
  return edited;
}

Policy with_level_if_narrow(const Policy& policy, OptLevel level) {
  if (policy.dtype() != DType::f32) return policy.with_level(level);
  if (level != OptLevel::O0)
    print_note(concat(policy.precision(), " has nothing in 16 bits, so it runs at O0 and not at ", level));
  return policy;
}

Policy Policy::with_recipe(const Recipe& recipe) const {
  recipe.check();
  Policy edited = *this;
  edited.recipe_ = std::make_shared<Recipe>(recipe);
  edited.tf32_ = false;
  return edited;
}

Policy Policy::with_emulation(bool forced) const {
  Policy edited = *this;
  edited.emulates_ = forced;
  return edited;
}

std::string Policy::precision() const {
  if (!recipe_) return tf32_ ? "tf32" : precision_name(dtype_);
  const auto preset = std::ranges::find(presets(), *recipe_, &Preset::recipe);
  return std::string(preset != presets().end() ? preset->name : "custom");
}

bool Policy::needs_loss_scaling() const {
  if (recipe_ && recipe_->has_unscaled_gradients()) return true;
  const bool has_fp16_layer =
      std::ranges::any_of(layer_rules_, [](const LayerRule& rule) { return rule.dtype == DType::f16; });
  return level_ != OptLevel::O3 &&
         (dtype_ == DType::f16 || has_fp16_layer || (recipe_ && recipe_->master_dtype == DType::f16));
}

}  // namespace mantissa::amp
