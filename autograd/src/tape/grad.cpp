#include "mantissa/autograd/grad.h"

#include "guards.h"
#include "parameter_state.h"
#include "tape/gradient_walk.h"
#include "tape/recomputation.h"

#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa {
namespace {

using detail::Recording;

[[noreturn]] void refuse_unrecorded_output() {
  throw Error(
      "grad: no open tape recorded the output; compute all of it outside NoGrad, after making a Tape and "
      "calling watch(), and before that tape's backward pass");
}

std::shared_ptr<Recording> tape_of(const std::vector<Tensor>& outputs) {
  for (const Tensor& output : outputs) {
    if (auto tape = output.state().lineage.recording.lock(); tape && tape->is_open()) return tape;
  }
  refuse_unrecorded_output();
}

std::vector<detail::Seed> seeds_of(const Recording& tape, const std::vector<Tensor>& outputs,
                                   const std::vector<Tensor>& given) {
  if (!given.empty() && given.size() != outputs.size())
    throw Error("grad: there are ", outputs.size(), " outputs, but ", given.size(), " grad_outputs");
  std::vector<detail::Seed> seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    if (given.empty() && output.numel() != 1)
      throw Error("grad: an output of shape ", output.shape(), " needs grad_outputs; or else take its sum");
    const Tensor gradient = given.empty() ? ones(output.shape(), {DType::f32, output.device()}) : given[i];
    if (gradient.shape() != output.shape() || gradient.device() != output.device() ||
        !is_floating(gradient.dtype())) {
      throw Error("grad: an output of shape ", output.shape(), " on ", output.device(),
                  " needs a floating gradient like it, but got ", gradient.dtype(), " of shape ",
                  gradient.shape(), " on ", gradient.device());
    }
    seeds.push_back({tape.source_of("grad", output), gradient});
    tape.refuse_gap(seeds.back().output, "grad");
    if (!seeds.back().output.needs_grad()) refuse_unrecorded_output();
  }
  return seeds;
}

/// With no history, unless it should have had one and was computed where its tape could not record it.
Tensor as_constant(const Tensor& gradient, bool is_meant) {
  Tensor constant = ops::cast(gradient, DType::f32).detach();
  if (!is_meant)
    constant.state().lineage = {.gap = detail::Gap::unrecorded, .gap_moment = detail::latest_moment()};
  return constant;
}

/// Shows observers a call of grad() as one op, which turns the outputs into their gradients.
class ObservedGrad {
 public:
  ObservedGrad() {
    if (observers_ != nullptr) observers_->notify(&Observer::before_op, call_.def());
  }

  void finish(Inputs outputs, std::vector<Tensor> gradients) const {
    std::erase_if(gradients, [](const Tensor& gradient) { return !gradient.defined(); });
    if (observers_ == nullptr || gradients.empty()) return;
    observers_->notify(&Observer::after_forward, OpEvent{call_.def(),
                                                         Scope::current(),
                                                         outputs,
                                                         gradients.front(),
                                                         {},
                                                         nullptr,
                                                         outputs,
                                                         call_,
                                                         Inputs(gradients).subspan(1)});
  }

 private:
  const Op& call_ = detail::grad_call();
  detail::BareContext bare_;
  const detail::Observers* observers_ = bare_.lifted_observers();
};

}  // namespace

std::vector<Tensor> grad(const TensorList& outputs, const TensorList& inputs, const GradOptions& options) {
  const auto lock = detail::context().lock();
  const std::shared_ptr<Recording> tape = tape_of(outputs);
  std::vector<detail::Source> targets;
  for (const Tensor& input : inputs) {
    if (targets.emplace_back(tape->source_of("grad", input)).needs_grad()) continue;
    throw Error("grad: input ", targets.size() - 1,
                " is neither a trainable Parameter nor recorded; watch() it before computing the output");
  }
  const detail::Tapes tapes;
  const bool is_recorded = tapes.recording() == tape.get();
  const std::vector<detail::Seed> seeds = seeds_of(*tape, outputs, options.grad_outputs);
  const ObservedGrad observed;
  // Otherwise each call inside a checkpoint would recompute all that came before it.
  detail::end_block(*tape);
  auto [gradients, is_connected] =
      detail::find_gradients(*tape, seeds, targets, {.lacks_loss_scale = true, .is_recorded = is_recorded});
  // A gradient that is constant is still a function of all that the outputs depend on, and has a derivative
  // of zero.
  detail::Source arguments;
  if (is_recorded) {
    std::vector<detail::Source> of_outputs(seeds.size());
    std::ranges::transform(seeds, of_outputs.begin(), &detail::Seed::output);
    arguments = tape->source_of("grad", tape->link({}, outputs.front(), of_outputs));
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!is_connected[i] && options.allow_unused) continue;
    if (!is_connected[i]) {
      throw Error("grad: no output depends on input ", i, ", of shape ", inputs[i].shape(),
                  "; allow_unused gives an undefined tensor for it");
    }
    const Tensor gradient =
        gradients[i].defined() ? gradients[i] : zeros(inputs[i].shape(), {DType::f32, inputs[i].device()});
    gradients[i] = is_recorded ? tape->link(tape->source_of("grad", gradient),
                                            ops::cast(gradient, DType::f32), {arguments})
                               : as_constant(gradient, tapes.is_paused);
  }
  observed.finish(outputs, gradients);
  return std::move(gradients);
}

Tensor watch(const Tensor& x) {
  const auto lock = detail::context().lock();
  Recording* tape = detail::Tapes().recording();
  if (tape == nullptr)
    throw Error("watch: no tape is recording; make a Tape first, which records even inside a NoGrad");
  if (!is_floating(x.dtype()))
    throw Error("watch: only a floating tensor has a gradient, but got ", x.dtype());
  const detail::Source source = tape->source_of("watch", x);
  return source.needs_grad() ? x : tape->link(source, x);
}

}  // namespace mantissa
