#pragma once

#include <functional>
#include <iosfwd>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include "mantissa/autograd/cast_policy.h"
#include "mantissa/autograd/journal.h"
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
  ModuleBase() : ModuleBase(this, sizeof(ModuleBase)) {}
  virtual ~ModuleBase();
  ModuleBase(const ModuleBase&) = delete;
  ModuleBase& operator=(const ModuleBase&) = delete;

  /// Those of the whole tree, in the order of their creation. A tied parameter appears once.
  std::vector<Parameter> parameters() const;
  /// The same with paths such as "fc1.weight". A tied parameter appears under each of its names.
  std::vector<NamedParameter> named_parameters() const;
  /// The elements of all of parameters(), so that a tied one counts once.
  int64_t num_parameters() const;
  TensorMap named_buffers() const;
  /// Handles to the parameters and buffers themselves, not copies.
  TensorMap state_dict() const;
  /// As load_state(state_dict(), values).
  void load_state_dict(const TensorMap& values);

  void zero_grad();
  /// Moves every parameter and buffer. Do so before making an optimiser.
  void set_device(Device device);

  /// Switches the whole tree between training and evaluation, which dropout and batch norm tell apart.
  void train(bool training = true);
  void eval() { train(false); }
  /// Throws in a layer that its model's eval() missed, because it was not made with add().
  bool is_training() const;
  /// False freezes every parameter. A batch norm's statistics still move, unless it is also put in eval().
  void set_requires_grad(bool required);
  /// Takes the parameters and buffers of `other` in place of its own, so that both models see every update.
  /// Throws unless the names and shapes are the same. Do so before making an optimiser.
  void share_parameters(const ModuleBase& other);

  /// Runs the tree in f16, bf16 or f32 wherever no Autocast is in force. It reads working copies and leaves
  /// the parameters as they are, so casting back loses nothing, and a model that shares them is not touched.
  void to(DType dtype);
  /// Stores every parameter in `dtype`, as O3 needs, for every model that shares it.
  void set_dtype(DType dtype);
  /// The same, with the dtype that `dtype_for` gives for each module of the tree.
  void set_dtype(const std::function<DType(const Scope&)>& dtype_for);

  /// A layer's settings, such as "784, 256, bias=false", which printing shows in brackets after its class.
  virtual std::string extra_repr() const { return {}; }
  /// Prints the tree of layers with their settings and parameter counts, without a final line end.
  friend std::ostream& operator<<(std::ostream& stream, const ModuleBase& model);

  const Scope& scope() const { return scope_; }
  operator const Scope&() const { return scope_; }

  // For the library's layers.

  /// Visits the tree, parents first, with paths that start from `path`.
  void visit(const std::string& path,
             const std::function<void(const std::string&, const ModuleBase&)>& visitor) const;
  /// The root of the tree that first listed it, or null.
  static const ModuleBase* model_of(const Parameter& parameter);
  /// Has a pass remember the buffers of the whole tree.
  void keep_buffers(Journal& pass) const;
  /// Throws if a layer with trainable parameters is a member that was not made with add(), and so is not
  /// saved.
  void require_listed_layers() const;

 protected:
  /// `object` is the whole module, of `size` bytes, within which any other is a member that add() did not
  /// make.
  ModuleBase(void* object, size_t size);

  /// What is in force during one call of a module.
  class Call {
   public:
    explicit Call(const ModuleBase& module);
    /// A Parameter that a model is given from outside is its input, and no weight that it forgot to list.
    void note_argument(const Tensor& argument) const;

   private:
    bool is_outermost_ = Scope::current() == nullptr;
    std::optional<ScopeGuard> scope_;
    std::optional<CastPolicyGuard> cast_;
  };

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
  friend class EvalMode;
  friend class ModelPrinter;

  struct Slot {
    std::string name;
    Parameter parameter;
    mutable ParameterAudit::Identity
        predecessor;  ///< The last one here that an optimiser held, or the first.
  };

  const ModuleBase& root() const { return parent_ != nullptr ? parent_->root() : *this; }
  bool is_trained() const;
  void list_parameters(ParameterAudit& audit, bool is_model_trained) const;
  std::vector<ModuleBase*> tree();
  ModuleBase& adopt(const std::string& name, std::unique_ptr<ModuleBase> child);
  void claim_name(const std::string& name);

  Scope scope_;
  std::vector<std::string> names_;
  std::list<Slot> parameters_;
  std::map<std::string, std::shared_ptr<Tensor>>
      buffers_;  ///< Shared with the passes that may put them back.
  std::vector<std::unique_ptr<ModuleBase>> children_;
  const ModuleBase* parent_ = nullptr;
  ModuleBase* host_ = nullptr;  ///< The module that has this one as a plain member.
  std::vector<const ModuleBase*> plain_members_;
  bool is_training_ = true;
  std::list<bool> earlier_modes_;  ///< One for each EvalMode, oldest first.
  std::optional<DType> cast_dtype_;
};

/// Puts a model in eval() for the guard's lifetime, and then gives each of its layers the mode that it had.
class EvalMode {
 public:
  explicit EvalMode(ModuleBase& model);
  ~EvalMode();
  EvalMode(const EvalMode&) = delete;
  EvalMode& operator=(const EvalMode&) = delete;

 private:
  struct Hold {
    ModuleBase* module;
    std::weak_ptr<const Scope> lifetime;
    std::list<bool>::iterator earlier_mode;
  };

  std::vector<Hold> holds_;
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
  Module() : ModuleBase(whole_object(this), sizeof(Derived)) {}

  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) {
    const Call entered(*this);
    [[maybe_unused]] const auto note = [&]<class Argument>(const Argument& argument) {
      if constexpr (std::is_base_of_v<Tensor, Argument>) entered.note_argument(argument);
    };
    (note(arguments), ...);
    return static_cast<Derived&>(*this).forward(std::forward<Arguments>(arguments)...);
  }

 private:
  /// Only its address, as the object has yet to be made.
  __attribute__((no_sanitize("vptr"))) static void* whole_object(Module* base) {
    return static_cast<Derived*>(base);
  }
};

}  // namespace mantissa::nn
