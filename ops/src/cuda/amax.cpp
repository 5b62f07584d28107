#include "cuda/amax.h"

#include <set>

#include "cuda/kernels/quantize.h"
#include "cuda/views/choice.h"

#include "mantissa/ops/creation.h"

namespace mantissa::ops::cuda {
namespace {

/// A kernel, and the length of its result's rows, which unlike a batch's size stays the same from step to
/// step.
using Source = std::pair<Producer, int64_t>;

struct Provenance {
  Source source;
  uint64_t version;
  Tensor amax;
};

/// Under the GPU's mutex, as the storages' notes are.
std::set<Source>& wanted_sources() {
  static std::set<Source> sources;
  return sources;
}

bool fills_its_storage(const Tensor& tensor) {
  return tensor.is_packed(tensor.memory_order()) &&
         tensor.numel() * size_of(tensor.dtype()) == tensor.state().storage->memory.bytes();
}

Amax raising(Tensor& amax, DType written_as) {
  amax = zeros({}, {DType::f32, Device::cuda});
  return {static_cast<uint32_t*>(mutable_address_of(amax)), written_as};
}

}  // namespace

Amax amax_if_wanted(Producer producer, const Tensor& result) {
  const bool can_measure = result.dtype() == DType::f32 || is_16_bit(result.dtype());
  if (result.rank() == 0 || !can_measure || !fills_its_storage(result)) return {};
  const auto note = std::make_shared<Provenance>(Provenance{{producer, result.size(-1)}, result.version()});
  const std::lock_guard lock(gpu().mutex);
  result.state().storage->note = note;
  return wanted_sources().contains(note->source) ? raising(note->amax, result.dtype()) : Amax();
}

Tensor tensor_amax(const Tensor& input) {
  const std::lock_guard lock(gpu().mutex);
  const auto* note = static_cast<const Provenance*>(input.state().storage->note.get());
  if (note != nullptr && note->version == input.version() && fills_its_storage(input)) {
    if (note->amax.defined()) return note->amax;
    wanted_sources().insert(note->source);
  }
  Tensor amax;
  const Axes order = input.memory_order();
  with_unmixed_view(choose_view({input}, order, input.numel()), [&]<class View>(View) {
    const int64_t packs = input.numel() / View::width;
    const int64_t threads = divide_up(packs, MeasureAmax<View>::packs_in_thread);
    for_each_thread(threads, MeasureAmax<View>{reader<View>(input, order), packs, threads},
                    raising(amax, DType::f32));
  });
  return amax;
}

}  // namespace mantissa::ops::cuda
