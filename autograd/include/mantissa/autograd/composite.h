#pragma once

#include <functional>

#include "mantissa/autograd/op.h"
#include "mantissa/core/philox.h"

namespace mantissa {

namespace detail {
struct Reading;
}

/// An op that is written in other differentiable functions. Lists, plans, hooks and statistics see it whole,
/// while its gradients of every order, its devices and its ONNX nodes come from its body.
///
/// In the body, products run in the op's dtype and other arithmetic in f32, and floating outputs are then
/// rounded to that dtype. If its definition `uses_rounder`, a recipe rounds each of those products.
class Composite : public Op {
 public:
  using Op::Op;

  /// It may run more than once, and must write to nothing. Every tensor that needs a gradient or may change
  /// is an input. checkpoint() has no effect inside it.
  virtual std::vector<Tensor> body(Inputs inputs) = 0;

  Tensor forward(Forward& call) final;
  void backward(Backward& call) final;
  bool has_second_derivative() const final { return true; }

 protected:
  /// Whether the two passes below take the body's place for this call, whose inputs have been cast. The body
  /// still gives the second derivative.
  virtual bool has_fused_kernel(const Forward& /*call*/) const { return false; }
  /// The inputs have been saved, under their own numbers. replace_saved() may put in their place anything
  /// from which the body gives the same.
  virtual Tensor fused_forward(Forward& /*call*/) { throw Error(name(), ": has no fused kernel"); }
  virtual void fused_backward(Backward& call) { Op::backward(call); }

 private:
  std::vector<Tensor> record_body(Forward& call);
  void refuse_changed_captures() const;
  void differentiate_body_on_tape(Backward& call);

  bool is_fused_ = false;
  std::vector<RandomSequence> draws_;
  std::shared_ptr<std::vector<detail::Reading>> captures_;
};

/// A composite with one output and no fused kernel. `body` is kept until backward, so it captures by value.
Tensor composite(const OpDef& def, const std::vector<Tensor>& inputs, std::function<Tensor(Inputs)> body);

}  // namespace mantissa
