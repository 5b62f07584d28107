#pragma once

#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "mantissa/autograd/op_def.h"
#include "mantissa/autograd/rounder.h"
#include "mantissa/core/tensor.h"

namespace mantissa {

namespace detail {
struct Entry;
}

/// An absent input, such as a missing bias, is an undefined tensor.
using Inputs = std::span<const Tensor>;

/// An op's settings by name, for exporters. A whole number, a truth value or an enumerator is a list of one.
using Attributes = std::map<std::string, std::variant<Dims, double>>;

/// What an op's forward pass is given.
class Forward {
 public:
  /// `entry` is null if the call is not being recorded.
  Forward(Inputs inputs, DType dtype, const Rounder& rounder, detail::Entry* entry)
      : inputs_(inputs), dtype_(dtype), rounder_(rounder), entry_(entry) {}

  /// Already cast: operands to dtype(), and state to f32. What the op rounds or widens itself is left as it
  /// came.
  Inputs inputs() const { return inputs_; }
  const Tensor& input(size_t index) const { return inputs_[index]; }
  DType dtype() const { return dtype_; }
  const Rounder& rounder() const { return rounder_; }
  bool needs_grad(size_t input) const;
  /// Keeps tensors for the backward pass, which numbers them from 0. They may be undefined.
  void save(std::initializer_list<Tensor> tensors);

 private:
  Inputs inputs_;
  DType dtype_;
  const Rounder& rounder_;
  detail::Entry* entry_;
};

/// What an op's backward pass is given.
class Backward {
 public:
  Backward(const detail::Entry& entry, std::vector<Tensor>& gradients)
      : entry_(entry), gradients_(gradients) {}

  /// The gradient of the output, with its shape and dtype, but never in 8 bits, and any strides.
  const Tensor& grad() const;
  /// Throws if the tensor has been written to since it was saved.
  const Tensor& saved(size_t index) const;

  const Rounder& rounder() const;

  size_t input_count() const { return gradients_.size(); }
  bool needs_grad(size_t input) const;
  const Shape& input_shape(size_t input) const;
  /// The dtype that the input had before autocast, or f32 for 8 bits. A gradient computed straight into it is
  /// rounded only once.
  DType grad_dtype(size_t input) const;
  /// `gradient` has the input's shape and any floating dtype.
  void set_grad(size_t input, Tensor gradient);

 private:
  const detail::Entry& entry_;
  std::vector<Tensor>& gradients_;
};

/// One call of an op, with its attributes as members. Both passes work with the kernels in namespace ops, or
/// with other differentiable functions, which then are neither cast nor recorded.
class Op {
 public:
  /// `def` must outlive every tape, as one from register_op() does.
  explicit Op(const OpDef& def) : def_(def) {}
  virtual ~Op() = default;
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  const OpDef& def() const { return def_; }
  std::string_view name() const { return def_.name(); }

  /// Sees the inputs before they are cast, and throws if they do not fit.
  virtual void validate(Inputs /*inputs*/) {}
  virtual Tensor forward(Forward& call) = 0;
  /// An op that gives no floating output need not have one.
  virtual void backward(Backward& /*call*/) { throw Error(name(), ": has no gradient"); }
  /// As they stand after validate().
  virtual Attributes attributes() const { return {}; }
  /// For a mean that may be a loss, after forward(): how many terms it has, or their total weight, as one
  /// f32. It weighs this rank's loss against the others'.
  virtual Tensor averaged_terms(const Tensor& /*output*/) const { return {}; }

 private:
  const OpDef& def_;
};

/// The one path of every op: validate, plan, cast, run, record, tell the observers.
Tensor dispatch(std::unique_ptr<Op> op, Inputs inputs);

inline Tensor dispatch(std::unique_ptr<Op> op, std::initializer_list<Tensor> inputs) {
  return dispatch(std::move(op), Inputs(inputs.begin(), inputs.size()));
}

}  // namespace mantissa
