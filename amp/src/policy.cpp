#include "mantissa/amp/policy.h"

#include <algorithm>

namespace mantissa::amp {
namespace {

using OpList = std::vector<const OpDef*>;

DType floating(DType dtype) {
  if (!is_floating(dtype)) throw Error("a policy needs a floating dtype, but got ", dtype);
  return dtype;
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

DType parse_precision(std::string_view name) {
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    if (name == precision_name(dtype)) return dtype;
  }
  throw InputError("this version has no precision ", in_quotes(name),
                   "; use fp32, bf16 or fp16, or tf32 for a whole run");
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
  if (layers.empty()) throw InputError("a layer rule needs a path, such as fc1, but got an empty one");
  Policy edited = *this;
  edited.layer_rules_.push_back({std::string(layers), floating(dtype)});
  return edited;
}

Policy Policy::tf32() {
  Policy policy;
  policy.tf32_ = true;
  return policy;
}

std::string Policy::precision() const { return tf32_ ? "tf32" : precision_name(dtype_); }

Policy Policy::with_precision(std::string_view name, OptLevel level) const {
  Policy edited = name == "tf32" ? tf32() : Policy(parse_precision(name), level);
  edited.allowed_ = allowed_;
  edited.denied_ = denied_;
  edited.layer_rules_ = layer_rules_;
  return edited;
}

bool Policy::needs_loss_scaling() const {
  const bool has_fp16_layer =
      std::ranges::find(layer_rules_, DType::f16, &LayerRule::dtype) != layer_rules_.end();
  return level_ != OptLevel::O3 && (dtype_ == DType::f16 || has_fp16_layer);
}

}  // namespace mantissa::amp
