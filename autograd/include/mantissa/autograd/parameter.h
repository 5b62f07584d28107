#pragma once

#include "mantissa/core/tensor.h"

namespace mantissa {

class Journal;

/// Counts up from 1 over all threads, to order the making of parameters, tapes and optimisers.
uint64_t next_moment();

/// A gradient as backward left it: f32, and `scale` times the true one. `scale` is undefined if it is 1.
struct ScaledGradient {
  Tensor values;
  Tensor scale;
};

/// A tensor that receives gradients. It is its own master value: the 16-bit copies that autocast uses are
/// derived from it, and are never seen stale. Copies of the handle are the same parameter.
class Parameter : public Tensor {
 public:
  Parameter() = default;
  /// Copies `values`, which are floating, and keeps their dtype and layout.
  explicit Parameter(const Tensor& values);

  bool requires_grad() const;
  /// False freezes the parameter, and drops its gradient.
  void set_requires_grad(bool required);

  /// The true gradient in f32, whatever the loss scale. Undefined if backward has not reached this parameter.
  /// It may be a copy: change a gradient with set_grad(). It has no gradient of its own.
  Tensor grad() const;
  void set_grad(const Tensor& gradient);
  /// Makes the gradient absent, which optimisers treat differently from zero.
  void zero_grad();

  /// Overwrites the values with those of a tensor of the same shape.
  void assign(const Tensor& values);
  /// Stores the values in another floating dtype from now on, for every handle. Earlier views keep the old
  /// storage.
  void set_dtype(DType dtype);
  /// The same for another device. Moving drops the gradient.
  void set_device(Device device);

  // The rest is for modules and optimisers.

  /// The module that first listed it, if that is still alive.
  std::weak_ptr<const void> owner() const;
  void set_owner(std::weak_ptr<const void> module);
  /// It counts as held by an optimiser while the result lives.
  [[nodiscard]] std::shared_ptr<void> hold() const;
  bool is_held() const;
  /// Marks its present dtype as one that a policy chose, until the next set_dtype().
  void mark_stored_for_policy();
  bool is_stored_for_policy() const;

  /// Undefined if there is none, or if a step has already applied it.
  ScaledGradient pending_grad() const;
  /// The forward and backward passes that produced it.
  std::vector<std::shared_ptr<Journal>> grad_passes() const;
  /// Takes `gradient` as it is, without a copy.
  void adopt_grad(ScaledGradient gradient);
  /// The gradient stays readable, but the next backward pass replaces it instead of adding to it.
  void mark_grad_applied();

  /// The values rounded to a 16-bit dtype, cached until they are next written.
  Tensor working_copy(DType dtype) const;
  /// The working copy that was used last, if it is up to date; otherwise undefined.
  Tensor current_working_copy() const;
  /// Declares that `copy`, from current_working_copy(), has been given the values as they are now.
  void mark_refreshed(const Tensor& copy);

 private:
  void replace_storage(const Tensor& values);
  detail::ParameterState& own_state() const;
};

/// Whether `tensor` is a handle to a Parameter, and not merely a view of one.
inline bool is_parameter(const Tensor& tensor) { return tensor.state().lineage.parameter != nullptr; }

/// Whether it is a Parameter, a view of one, or its elements in another order. A cast() is none of these.
inline bool shows_parameter(const Tensor& tensor) {
  return is_parameter(tensor) || tensor.state().lineage.shows_parameter;
}

/// For observers, which get plain handles: a parameter's gradient with its loss scale still in it, or
/// undefined.
Tensor scaled_gradient_of(const Tensor& parameter);

}  // namespace mantissa
