#include "mantissa/nn/module.h"

#include <algorithm>
#include <unordered_set>

#include "skipped_init.h"

#include "mantissa/core/error.h"
#include "mantissa/nn/state.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {

std::vector<ModuleBase*> ModuleBase::tree() {
  std::vector<ModuleBase*> modules{this};
  for (size_t i = 0; i < modules.size(); ++i) {
    for (const auto& child : modules[i]->children_) modules.push_back(child.get());
  }
  return modules;
}

void ModuleBase::visit(const std::string& path,
                       const std::function<void(const std::string&, const ModuleBase&)>& visitor) const {
  visitor(path, *this);
  for (const auto& child : children_) child->visit(child_path(path, child->scope_.name()), visitor);
}

std::vector<Parameter> ModuleBase::parameters() const {
  std::vector<Parameter> distinct;
  std::unordered_set<const void*> seen;
  for (const auto& [name, parameter] : named_parameters()) {
    if (seen.insert(&parameter.state()).second) distinct.push_back(parameter);
  }
  return distinct;
}

std::vector<NamedParameter> ModuleBase::named_parameters() const {
  std::vector<NamedParameter> named;
  visit("", [&](const std::string& path, const ModuleBase& module) {
    for (const auto& [name, parameter, predecessor] : module.parameters_) {
      if (parameter.defined()) named.push_back({child_path(path, name), parameter});
    }
  });
  return named;
}

int64_t ModuleBase::num_parameters() const {
  int64_t count = 0;
  for (const Parameter& parameter : parameters()) count += parameter.numel();
  return count;
}

TensorMap ModuleBase::named_buffers() const {
  TensorMap named;
  visit("", [&](const std::string& path, const ModuleBase& module) {
    for (const auto& [name, buffer] : module.buffers_) named[child_path(path, name)] = *buffer;
  });
  return named;
}

TensorMap ModuleBase::state_dict() const {
  TensorMap state = named_buffers();
  for (const auto& [name, parameter] : named_parameters()) state[name] = parameter;
  return state;
}

void ModuleBase::load_state_dict(const TensorMap& values) { load_state(state_dict(), values); }

void ModuleBase::zero_grad() {
  for (Parameter& parameter : parameters()) parameter.zero_grad();
}

void ModuleBase::set_device(Device device) {
  for (auto& [name, parameter, predecessor] : parameters_) {
    if (parameter.defined()) parameter.set_device(device);
  }
  for (auto& [name, buffer] : buffers_) *buffer = buffer->detach_to(device);
  for (const auto& child : children_) child->set_device(device);
}

void ModuleBase::train(bool training) {
  for (ModuleBase* module : tree()) module->is_training_ = training;
}

EvalMode::EvalMode(ModuleBase& model) {
  for (ModuleBase* module : model.tree()) {
    std::list<bool>& modes = module->earlier_modes_;
    holds_.push_back({module, module->scope_.handle(),
                      modes.insert(modes.end(), std::exchange(module->is_training_, false))});
  }
}

EvalMode::~EvalMode() {
  for (const auto& [module, lifetime, earlier_mode] : holds_) {
    if (lifetime.expired()) continue;
    const bool mode = *earlier_mode;
    // A later guard that still lives restores it instead.
    const auto later = module->earlier_modes_.erase(earlier_mode);
    (later != module->earlier_modes_.end() ? *later : module->is_training_) = mode;
  }
}

void ModuleBase::set_requires_grad(bool required) {
  for (Parameter& parameter : parameters()) parameter.set_requires_grad(required);
}

void ModuleBase::share_parameters(const ModuleBase& other) {
  const TensorMap ours = state_dict();
  const TensorMap theirs = other.state_dict();
  for (const auto& [one, another] : {std::pair(&ours, &theirs), std::pair(&theirs, &ours)}) {
    for (const auto& [name, tensor] : *one) {
      if (!another->contains(name) || another->at(name).shape() != tensor.shape() ||
          is_parameter(another->at(name)) != is_parameter(tensor))
        throw Error("share_parameters: only one of the models has ", name, " of shape ", tensor.shape());
    }
  }
  std::map<std::string, Parameter> shared;
  for (const auto& [name, parameter] : other.named_parameters()) shared[name] = parameter;
  const std::function<void(const std::string&, ModuleBase&)> take = [&](const std::string& path,
                                                                        ModuleBase& module) {
    for (auto& [name, parameter, predecessor] : module.parameters_) {
      if (parameter.defined()) parameter = shared.at(child_path(path, name));
    }
    for (auto& [name, buffer] : module.buffers_) *buffer = theirs.at(child_path(path, name));
    for (const auto& child : module.children_) take(child_path(path, child->scope_.name()), *child);
  };
  take("", *this);
}

void ModuleBase::to(DType dtype) {
  if (dtype != DType::f32 && !is_16_bit(dtype))
    throw Error("to: a model runs in f32, bf16 or f16, but got ", dtype);
  for (ModuleBase* module : tree()) module->cast_dtype_ = dtype;
}

void ModuleBase::set_dtype(DType dtype) {
  set_dtype([dtype](const Scope&) { return dtype; });
}

void ModuleBase::set_dtype(const std::function<DType(const Scope&)>& dtype_for) {
  // A parameter tied across layers takes the widest of their dtypes, in one conversion.
  std::map<const void*, DType> dtypes;
  visit("", [&](const std::string&, const ModuleBase& module) {
    const DType wanted = dtype_for(module.scope_);
    for (const auto& [name, parameter, predecessor] : module.parameters_) {
      if (!parameter.defined()) continue;
      DType& dtype = dtypes.try_emplace(&parameter.state(), wanted).first->second;
      dtype = promote(dtype, wanted);
    }
  });
  for (Parameter& parameter : parameters()) parameter.set_dtype(dtypes.at(&parameter.state()));
}

void ModuleBase::claim_name(const std::string& name) {
  if (name.empty() || name.find('.') != std::string::npos) {
    throw Error("a name in a module cannot be empty or hold a dot, but got ", in_quotes(name));
  }
  if (std::ranges::count(names_, name) > 0)
    throw Error("the name ", in_quotes(name), " is used twice in one module");
  names_.push_back(name);
  if (SkippedInit* skipped = SkippedInit::current()) skipped->note_module(*this);
}

ModuleBase& ModuleBase::adopt(const std::string& name, std::unique_ptr<ModuleBase> child) {
  claim_name(name);
  scope_.adopt(child->scope_, name);
  child->parent_ = this;
  return *children_.emplace_back(std::move(child));
}

Parameter& ModuleBase::add_parameter(const std::string& name, const Tensor& values) {
  return add_parameter(name, values.defined() ? Parameter(values) : Parameter());
}

Parameter& ModuleBase::add_parameter(const std::string& name, const Parameter& tied) {
  claim_name(name);
  Slot& slot = parameters_.emplace_back(Slot{name, tied});
  if (tied.defined()) {
    if (tied.owner().expired())
      slot.parameter.set_owner(std::shared_ptr<const void>(scope_.handle().lock(), this));
    slot.predecessor = ParameterAudit::identity_of(tied);
  }
  return slot.parameter;
}

const ModuleBase* ModuleBase::model_of(const Parameter& parameter) {
  const std::shared_ptr<const void> owner = parameter.owner().lock();
  return owner ? &static_cast<const ModuleBase*>(owner.get())->root() : nullptr;
}

Tensor& ModuleBase::add_buffer(const std::string& name, const Tensor& values) {
  claim_name(name);
  return *(buffers_[name] = std::make_shared<Tensor>(ops::clone(values)));
}

}  // namespace mantissa::nn
