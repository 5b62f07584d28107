#include "ranks/shared_step.h"

#include <algorithm>

#include "ranks/meeting.h"
#include "ranks/transport.h"

#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/train/data_parallel.h"

namespace mantissa::train {
namespace {

using ops::Formula;

void begin_reduction(const Tensor& values, Combine combine) {
  (values.device() == Device::cpu ? mpi::begin_reduction : nccl::begin_reduction)(values, combine);
}

void finish_reductions(Device device) {
  device == Device::cpu ? mpi::finish_reductions() : nccl::finish_reductions();
}

Tensor reduced(const Tensor& own, Combine combine) {
  Tensor values = Tensor::empty(own.shape(), own.options());
  ops::copy(own, values);
  begin_reduction(values, combine);
  finish_reductions(own.device());
  return values;
}

/// The part of `flat` from `offset` on, with the shape and the layout of `like`.
Tensor view_like(const Tensor& like, const Tensor& flat, int64_t offset) {
  return flat.as_strided(like.shape(), packed_strides(like.shape(), like.memory_order()), offset);
}

void copy_from_first_rank(const Tensor& tensor) {
  Tensor values = Tensor::empty(tensor.shape(), {tensor.dtype()});
  const int64_t bytes = values.numel() * size_of(values.dtype());
  if (ranks().is_first()) ops::copy(tensor, values);
  agree_on_collective(Collective::broadcasting, bytes);
  mpi::broadcast(values.mutable_bytes(), bytes, 0);
  if (!ranks().is_first()) ops::copy(values, tensor);
}

/// The ranks must have met for it.
void sum_increases(const Tensor& count, const Tensor& earlier) {
  const Tensor added = reduced(ops::map(Formula::sub, DType::i64, count, earlier), Combine::sum);
  ops::map_into(Formula::add, count, earlier, added);
}

}  // namespace

void copy_first_rank(const nn::ModuleBase& model, const std::vector<Parameter>& parameters, Device device) {
  for (const Parameter& parameter : parameters) copy_from_first_rank(parameter);
  for (const auto& [name, buffer] : model.named_buffers()) copy_from_first_rank(buffer);
  RandomState random = random_state();
  agree_on_collective(Collective::waiting);
  mpi::broadcast(&random, sizeof random, 0);
  set_random_state(random);
  // GPUs that cannot reach each other must say so before a run has replaced any files.
  agree_on_collective(Collective::summing, static_cast<int64_t>(device));
  reduced(ops::real_scalar(0, device), Combine::sum);
}

SharedStep::SharedStep(const Trainer& trainer, const std::vector<Parameter>& parameters)
    : device_(trainer.optimizer().device()), rounding_(trainer.rounding_state()) {
  static int64_t steps_begun = 0;
  signature_ = concat(++steps_begun, " ", random_state().seed);
  for (const double rate : trainer.optimizer().base_rates()) signature_ += concat(" ", rate);
  for (auto parameter = parameters.rbegin(); parameter != parameters.rend(); ++parameter) {
    if (!parameter->requires_grad()) continue;
    slot_of_[parameter->state().lineage.parameter.get()] = slots_.size();
    slots_.push_back({*parameter});
    elements_ += parameter->numel();
  }
  for (const auto& [name, buffer] : trainer.model().named_buffers()) {
    if (is_floating(buffer.dtype())) buffers_.push_back({buffer, buffer.version()});
  }
  if (rounding_ != nullptr) earlier_saturations_ = ops::clone(rounding_->saturation_counter(device_));
}

void SharedStep::last_pass(Tape& tape, const WeightedLoss& part, amp::LossScaler& scaler) {
  // Another rank may write a buffer that this one does not, and the average must be undone with the rest.
  tape.journal().keep_unchanged();
  {
    const ObserverGuard watching(*this);
    const Tensor loss = part.loss();
    weigh(part.step_size ? ops::real_scalar(*part.step_size, device_) : tape.averaged_terms(loss));
    lay_out_buckets();
    scaler.backward(tape, loss, part.weight);
  }
  // Before the buckets that have yet to go, as a rank that failed in backward will never send its own.
  std::vector<Tensor> averaged = agree_on_what_changed();
  for (Slot& slot : slots_) {
    if (!slot.is_filled) fill(slot, {});
  }
  averaged.push_back(ops::clone(scaler.pending().loss));
  average(averaged);
  scaler.replace_pending_loss(averaged.back());
  for (Slot& slot : slots_) {
    if (slot.is_present) slot.parameter.adopt_grad({slot.gradient, scaler.pending().scale});
  }
  if (rounding_ != nullptr) merge_rounding_state();
}

void SharedStep::after_gradient(const GradientEvent& event) {
  // A loss function may run a backward pass of its own, which comes before the buckets.
  const auto found = slot_of_.find(event.parameter);
  if (found != slot_of_.end() && share_.defined()) fill(slots_[found->second], event.gradient);
}

void SharedStep::weigh(const Tensor& size) {
  // If no rank has a term, they weigh the same.
  constexpr double least_weight = 1e-30;
  const Tensor given = size.defined() ? size : ops::real_scalar(1, device_);
  const Tensor weight = ops::map(Formula::add, DType::f32, given, ops::real_scalar(least_weight, device_));
  agree_on_collective(Collective::forward_pass,
                      static_cast<uint32_t>(std::hash<std::string>()(concat(signature_, " ", elements_))));
  share_ = ops::map(Formula::div, DType::f32, weight, reduced(weight, Combine::sum));
}

void SharedStep::lay_out_buckets() {
  // Smaller messages are mostly latency, and more of them would cut a GPU's step into too many graphs.
  constexpr int64_t least_elements = 1 << 20, most_buckets = 16;
  const int64_t wanted = std::max(least_elements, elements_ / most_buckets);
  for (size_t first = 0, end = 0; first < slots_.size(); first = end) {
    int64_t size = 0;
    for (; end < slots_.size() && size < wanted; ++end) size += slots_[end].parameter.numel();
    buckets_.push_back({Tensor::empty({size}, {DType::f32, device_}), end - first});
    for (int64_t offset = 0; first < end; offset += slots_[first++].parameter.numel()) {
      slots_[first].bucket = buckets_.size() - 1;
      slots_[first].gradient = view_like(slots_[first].parameter, buckets_.back().values, offset);
    }
  }
}

/// The parameter holds the gradients of the passes that have ended.
void SharedStep::fill(Slot& slot, const Tensor& last_gradient) {
  Tensor own = slot.parameter.pending_grad().values;
  if (last_gradient.defined())
    own = own.defined() ? ops::map(Formula::add, DType::f32, own, last_gradient) : last_gradient;
  ops::map_into(Formula::mul, slot.gradient, own.defined() ? own : ops::real_scalar(0, device_), share_);
  slot.is_filled = true;
  --buckets_[slot.bucket].unfilled;
  // In one order on every rank, whatever order they filled in.
  for (; buckets_sent_ < buckets_.size() && buckets_[buckets_sent_].unfilled == 0; ++buckets_sent_)
    begin_reduction(buckets_[buckets_sent_].values, Combine::sum);
  if (device_ == Device::cpu) mpi::advance_reductions();
}

/// A gradient is present if any rank has it, and the streams move on as far as any rank drew. Gives the
/// buffers that any rank wrote: averaging the others would round them.
std::vector<Tensor> SharedStep::agree_on_what_changed() {
  RandomState random = random_state();
  std::vector<int64_t> facts(random.blocks_drawn.begin(), random.blocks_drawn.end());
  for (const Slot& slot : slots_) facts.push_back(slot.parameter.pending_grad().values.defined() ? 1 : 0);
  for (const Buffer& buffer : buffers_) facts.push_back(buffer.values.version() != buffer.version ? 1 : 0);
  agree_on_collective(Collective::backward_pass, std::ssize(facts));
  mpi::max(facts);

  auto fact = facts.begin();
  for (uint64_t& drawn : random.blocks_drawn) drawn = *fact++;
  advance_random_state(random);
  for (Slot& slot : slots_) slot.is_present = *fact++ == 1;
  std::vector<Tensor> written;
  for (const Buffer& buffer : buffers_) {
    if (*fact++ == 1) written.push_back(buffer.values);
  }
  return written;
}

/// In place and in one message. It also waits for the buckets.
void SharedStep::average(const std::vector<Tensor>& tensors) {
  int64_t size = 0;
  for (const Tensor& tensor : tensors) size += tensor.numel();
  const Tensor flat = Tensor::empty({size}, {DType::f32, device_});
  const auto for_each_part = [&](auto use) {
    int64_t offset = 0;
    for (const Tensor& tensor : tensors)
      use(tensor, view_like(tensor, flat, std::exchange(offset, offset + tensor.numel())));
  };
  for_each_part(
      [&](const Tensor& tensor, const Tensor& part) { ops::map_into(Formula::mul, part, tensor, share_); });
  begin_reduction(flat, Combine::sum);
  finish_reductions(device_);
  for_each_part([](const Tensor& tensor, const Tensor& part) { ops::copy(part, tensor); });
}

void SharedStep::merge_rounding_state() {
  const Tensor amax = rounding_->pending_amax(device_), saturations = rounding_->saturation_counter(device_);
  agree_on_collective(Collective::summing, amax.defined() ? amax.numel() : 0);
  if (amax.defined()) ops::copy(reduced(amax, Combine::max), amax);
  sum_increases(saturations, earlier_saturations_);
}

void add_others_saturations(const Tensor& count, const Tensor& earlier) {
  agree_on_collective(Collective::summing, 1);
  sum_increases(count, earlier);
}

}  // namespace mantissa::train
