#include "mantissa/autograd/journal.h"

#include <algorithm>
#include <mutex>

#include "context.h"
#include "recording.h"

#include "mantissa/ops/elementwise.h"

namespace mantissa {
namespace {

/// Those that this thread has stepped on since its last backward pass.
thread_local std::vector<std::weak_ptr<Journal>> stepped_passes;

}  // namespace

void Journal::for_each_open(const std::function<void(Journal&)>& visit) {
  detail::context.tapes.find([&](const detail::Recording* tape) {
    if (tape != nullptr && tape->is_open()) visit(*tape->journal());
    return false;
  });
}

void Journal::keep(const Tensor& tensor) {
  if (!seen_.contains(&tensor.state())) keep(std::make_shared<Tensor>(tensor));
}

void Journal::keep(const std::shared_ptr<Tensor>& buffer) {
  if (!buffer->defined() || !seen_.insert(buffer.get()).second) return;
  seen_.insert(&buffer->state());
  kept_.push_back({buffer, *buffer, ops::clone(*buffer), buffer->version()});
}

void Journal::enlist(const std::shared_ptr<Participant>& participant) {
  if (std::ranges::count(participants_, participant) == 0) participants_.push_back(participant);
}

void Journal::close() {
  if (!keeps_unchanged_) std::erase_if(kept_, [](const Kept& kept) { return !kept.has_changed(); });
  seen_.clear();
  for (const std::weak_ptr<Journal>& stepped : stepped_passes) {
    if (const auto pass = stepped.lock()) pass->is_superseded_ = true;
  }
  stepped_passes.clear();
}

void Journal::absorb(Journal& later) {
  // Threads may accumulate into the same parameters.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::unordered_set<const void*> known;
  for (const Kept& kept : kept_) known.insert({kept.place.get(), &kept.original.state()});
  for (Kept& kept : later.kept_) {
    if (!known.contains(kept.place.get()) && !known.contains(&kept.original.state()))
      kept_.push_back(std::move(kept));
  }
  for (const auto& participant : later.participants_) enlist(participant);
  masters.add(later.masters);
  audit.absorb(later.audit);
}

void Journal::Kept::restore() const {
  if (original.version() != version) ops::copy(values, original);
  *place = original;
}

void Journal::Kept::restore_unless(const Tensor& counted) const {
  if (!has_changed()) return;
  const Tensor now = *place;
  const bool can_select = counted.device() != Device::cpu && now.defined() && now.shape() == values.shape() &&
                          now.dtype() == values.dtype() && now.device() == values.device();
  if (!can_select) {
    if (!counted.item<bool>()) restore();
    return;
  }
  // A GPU decides for itself, so that the host need not wait for it.
  if (!now.is(original)) *place = Tensor::empty_like(now, now.dtype());
  ops::map_into(ops::Formula::where, *place, counted.on(now.device()), now, values);
}

void Journal::before_update() {
  for (const auto& participant : participants_) participant->before_update();
}

void Journal::end_step(const Tensor& counted) {
  for (auto kept = kept_.rbegin(); kept != kept_.rend(); ++kept) {
    const auto version = [&] { return kept->place->defined() ? kept->place->version() : 0; };
    // A second optimiser may step on this pass, but must not undo what has been written since the first did.
    if (kept->version_after_step.value_or(version()) != version()) continue;
    kept->restore_unless(counted);
    kept->version_after_step = version();
  }
  for (const auto& participant : participants_) participant->end_step(counted);
}

void Journal::discard_step() {
  if (!stepped_by_.empty()) return;
  for (auto kept = kept_.rbegin(); kept != kept_.rend(); ++kept) kept->restore();
  kept_.clear();
  for (const auto& participant : std::exchange(participants_, {})) participant->discard_step();
}

void Journal::note_step(uint64_t optimizer) {
  stepped_by_.insert(optimizer);
  std::erase_if(stepped_passes, [](const std::weak_ptr<Journal>& pass) { return pass.expired(); });
  stepped_passes.push_back(weak_from_this());
}

}  // namespace mantissa
