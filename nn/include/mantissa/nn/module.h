#pragma once

#include <functional>
#include <list>
#include <memory>
#include <utility>

#include "mantissa/autograd/parameter.h"
#include "mantissa/core/scope.h"
#include "mantissa/core/tensor_map.h"

namespace mantissa::nn {

struct NamedParameter {
  std::string name;
  Parameter parameter;
};

/// A node in a model's tree, which owns parameters, buffers and other modules. Derive from Module<T>, below.
class ModuleBase {
 public:
  ModuleBase() = default;
  virtual ~ModuleBase() = default;
  ModuleBase(const ModuleBase&) = delete;
  ModuleBase& operator=(const ModuleBase&) = delete;

  /// Those of the whole tree, in the order of their creation. A tied parameter appears once.
  std::vector<Parameter> parameters() const;
  /// The same with paths such as "fc1.weight". A tied parameter appears under each of its names.
  std::vector<NamedParameter> named_parameters() const;
  TensorMap named_buffers() const;
  /// Handles to the parameters and buffers themselves, not copies.
  TensorMap state_dict() const;
  /// As load_state(state_dict(), values).
  void load_state_dict(const TensorMap& values);

  void zero_grad();
  /// Moves every parameter and buffer. Do so before making an optimiser.
  void set_device(Device device);
  /// Stores every parameter in `dtype`, as O3 needs.
  void set_dtype(DType dtype);
  /// The same, with the dtype that `dtype_for` gives for each module of the tree.
  void set_dtype(const std::function<DType(const Scope&)>& dtype_for);

  const Scope& scope() const { return scope_; }
  operator const Scope&() const { return scope_; }

 protected:
  // Keep these results as reference members. Assigning one parameter to another then ties them.

  /// Builds a child from `arguments`.
  template <class Child, class... Arguments>
  Child& add(const std::string& name, Arguments&&... arguments) {
    return static_cast<Child&>(adopt(name, std::make_unique<Child>(std::forward<Arguments>(arguments)...)));
  }
  /// Makes a new parameter from a copy of `values`. If they are undefined, so is the result, which is not
  /// listed.
  Parameter& add_parameter(const std::string& name, const Tensor& values);
  /// Lists an existing parameter under another name, which ties the two.
  Parameter& add_parameter(const std::string& name, const Parameter& tied);
  /// State that is saved with the model and has no gradient. A skipped step undoes what forward did to it.
  Tensor& add_buffer(const std::string& name, const Tensor& values);

 private:
  ModuleBase& adopt(const std::string& name, std::unique_ptr<ModuleBase> child);
  void claim_name(const std::string& name);
  void visit(const std::string& path,
             const std::function<void(const std::string&, const ModuleBase&)>& visitor) const;

  Scope scope_;
  std::vector<std::string> names_;
  std::list<NamedParameter> parameters_;
  TensorMap buffers_;
  std::vector<std::unique_ptr<ModuleBase>> children_;
};

/// The base of a model or layer, which defines `forward` with any arguments:
///
///     struct Net : nn::Module<Net> {
///       nn::Linear& fc = add<nn::Linear>("fc", 784, 10);
///       Tensor forward(const Tensor& x) { return fc(x); }
///     };
///
/// Call a module as a function, not through `forward`: that is how layer rules and observers know where they
/// are.
template <class Derived>
class Module : public ModuleBase {
 public:
  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) {
    const ScopeGuard entered(scope());
    return static_cast<Derived&>(*this).forward(std::forward<Arguments>(arguments)...);
  }
};

}  // namespace mantissa::nn
