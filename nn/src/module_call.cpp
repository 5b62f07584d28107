#include <algorithm>

#include "mantissa/nn/module.h"

namespace mantissa::nn {
namespace {

/// What ModuleBase::to() puts in force.
class ModuleCast final : public CastPolicy {
 public:
  static const ModuleCast* to(DType dtype) {
    static const ModuleCast half(DType::f16), brain(DType::bf16), single(DType::f32);
    return dtype == DType::f16 ? &half : dtype == DType::bf16 ? &brain : &single;
  }

  DType choose(const OpDef& op, Inputs inputs, DType /*widest*/) const override {
    return op.kind() == OpKind::loss || dtype_ == DType::f32 ? DType::f32
                                                             : dtype_in_narrow_model(op, inputs, dtype_);
  }

 private:
  explicit ModuleCast(DType dtype) : dtype_(dtype) {}

  DType dtype_;
};

}  // namespace

ModuleBase::Call::Call(const ModuleBase& module) {
  const ModuleBase& model = module.root();
  if (is_outermost_ || &Scope::current()->root() != &model.scope_) {
    const ModuleBase* whole = &model;
    while (whole->host_ != nullptr) whole = &whole->host_->root();
    Journal::for_each_open([&](Journal& pass) {
      model.keep_buffers(pass);
      if (is_outermost_ && pass.audit.is_first_visit(whole->scope_))
        whole->list_parameters(pass.audit, whole->is_trained());
    });
  }
  scope_.emplace(module.scope_);
  const CastPolicy* outer = CastPolicyGuard::current();
  if (module.cast_dtype_ && (outer == nullptr || dynamic_cast<const ModuleCast*>(outer) != nullptr))
    cast_.emplace(ModuleCast::to(*module.cast_dtype_));
}

void ModuleBase::Call::note_argument(const Tensor& argument) const {
  if (is_outermost_ && argument.defined() && is_parameter(argument))
    Journal::for_each_open([&](Journal& pass) { pass.audit.note_argument(argument); });
}

void ModuleBase::keep_buffers(Journal& pass) const {
  if (parent_ == nullptr && !pass.is_first_visit(scope_)) return;
  for (const auto& [name, buffer] : buffers_) pass.keep(buffer);
  for (const auto& child : children_) child->keep_buffers(pass);
}

bool ModuleBase::is_trained() const {
  return std::ranges::any_of(
             parameters_,
             [](const Slot& slot) { return slot.parameter.defined() && slot.parameter.is_held(); }) ||
         std::ranges::any_of(children_, [](const auto& child) { return child->is_trained(); });
}

void ModuleBase::list_parameters(ParameterAudit& audit, bool is_model_trained) const {
  for (const auto& [name, parameter, predecessor] : parameters_) {
    if (!parameter.defined() || !parameter.requires_grad()) continue;
    if (!parameter.is_held()) {
      audit.note_listed(parameter, child_path(scope_.path(), name), predecessor, is_model_trained);
    } else if (predecessor.lock() != parameter.state().lineage.parameter) {
      predecessor = ParameterAudit::identity_of(parameter);
    }
  }
  for (const auto& child : children_) child->list_parameters(audit, is_model_trained);
}

}  // namespace mantissa::nn
