#include "mantissa/autograd/tape.h"

#include "guards.h"
#include "tape/recording.h"

#include "mantissa/ops/creation.h"

namespace mantissa {

using detail::context;

Tape::Tape()
    : recording_(std::make_shared<detail::Recording>()), guard_(context().dispatch.tapes, recording_.get()) {}

Tape::~Tape() {
  if (recording_->journal() == nullptr || std::uncaught_exceptions() == exceptions_at_start_) return;
  try {
    recording_->journal()->discard_step();
  } catch (const std::exception&) {
    // A device that fails here has failed already, and the first exception says how.
    return;
  }
}

Journal& Tape::journal() const {
  if (!recording_->is_open()) throw Error("journal: this tape has been used");
  return *recording_->journal();
}

Tensor Tape::averaged_terms(const Tensor& loss) const {
  if (!recording_->is_open()) throw Error("averaged_terms: this tape has been used");
  return recording_->averaged_terms(loss);
}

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
  recording_->backward(output, grad.detach_to(output.device()), scale);
}

bool is_grad_enabled() { return detail::Tapes().recording() != nullptr; }

NoGrad::NoGrad() : guard_(context().dispatch.tapes, nullptr) {}

}  // namespace mantissa
