#pragma once

#include "backend.h"
#include "cuda/launch/launch.h"
#include "walk.h"

#include "mantissa/core/gpu_command.h"

// How the host's half of the back end hands tensors and kernels to the GPU.

namespace mantissa::ops::cuda {

using mantissa::detail::gpu;

// The kernels that others build on.
bool has_native_products(DType dtype);
void reduce(Reducer reducer, const Tensor& input, const Axes& axes, Tensor& result);

/// A command is plain data with a method run(stream).
template <class Command>
void enqueue(const Command& command) {
  static_assert(std::has_unique_object_representations_v<Command>, "keep its small members in Words");
  enqueue_on_gpu(command);
}

/// For an argument that may change from step to step. Hold the GPU's mutex until its kernel is enqueued.
template <class T>
const T* stage(const T& value) {
  return static_cast<const T*>(gpu().stage(&value, sizeof value));
}

template <class Kernel>
void for_each(int64_t count, const Kernel& kernel) {
  if (count > 0) enqueue(ForEach<Kernel>{kernel, count});
}

template <class Kernel>
void for_each_thread(int64_t count, const Kernel& kernel, const Amax& amax = {}) {
  if (count > 0) enqueue(Threads<Kernel>{kernel, count, amax});
}

template <class Kernel>
void for_each_team(int64_t count, TeamSize size, const Kernel& kernel) {
  if (count > 0) enqueue(Teams<Kernel>{kernel, count, TakesOnlyBlocks<Kernel> ? TeamSize::block : size});
}

/// The team for a loop of this length.
inline TeamSize team_for(int64_t length) {
  if (length <= 4) return TeamSize::thread;
  return length <= 256 ? TeamSize::warp : TeamSize::block;
}

// Every tensor reaches a kernel through these, which refuse one that is not on the GPU. An undefined tensor
// gives null.

const void* address_of(const Tensor& tensor);
/// Counts as a write.
void* mutable_address_of(Tensor& tensor);

template <class T>
const T* data_of(const Tensor& tensor) {
  return address_of(tensor) != nullptr ? tensor.data_on<T>(Device::cuda) : nullptr;
}
template <class T>
T* mutable_data_of(Tensor& tensor) {
  return address_of(tensor) != nullptr ? tensor.mutable_data_on<T>(Device::cuda) : nullptr;
}

}  // namespace mantissa::ops::cuda
