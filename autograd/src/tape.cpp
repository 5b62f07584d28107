#include "mantissa/autograd/tape.h"

#include "context.h"
#include "recording.h"

#include "mantissa/ops/creation.h"

namespace mantissa {

using detail::context;

Tape::Tape()
    : recording_(std::make_shared<detail::Recording>()),
      outer_(std::exchange(context.recording, recording_.get())) {}

Tape::~Tape() { context.recording = outer_; }

void require_scalar_loss(const Tensor& loss) {
  if (loss.numel() != 1) {
    throw Error("backward: the loss must have one element, but its shape is ", loss.shape(),
                "; take its mean or sum");
  }
}

void Tape::backward(const Tensor& loss) {
  require_scalar_loss(loss);
  backward(loss, ones(loss.shape(), {DType::f32, loss.device()}));
}

void Tape::backward(const Tensor& output, const Tensor& grad) { backward_scaled(output, grad, {}); }

void Tape::backward_scaled(const Tensor& output, const Tensor& grad, const Tensor& scale) {
  if (grad.shape() != output.shape()) {
    throw Error("backward: the output has the shape ", output.shape(), ", but its gradient has ",
                grad.shape());
  }
  recording_->backward(output, grad.on(output.device()), scale);
}

NoGrad::NoGrad() : outer_(std::exchange(context.recording, nullptr)) {}

NoGrad::~NoGrad() { context.recording = outer_; }

}  // namespace mantissa
