#pragma once

#include <cstring>
#include <type_traits>

#include "mantissa/core/gpu.h"

namespace mantissa {

/// A cudaStream_t, without CUDA's headers.
using GpuStream = detail::GpuStream;

/// Has `command.run(stream)` called in its turn among the library's own kernels, to launch work on that
/// stream. It may be called later, or be captured in a graph that stands in for all commands with the same
/// bytes. So the command must hold every address and argument, and run() must not allocate or wait.
template <class Command>
void enqueue_on_gpu(const Command& command) {
  static_assert(std::is_trivially_copyable_v<Command>, "a command holds addresses, not tensors");
  const auto run = [](const void* bytes, GpuStream stream) {
    Command copy{};
    std::memcpy(static_cast<void*>(&copy), bytes, sizeof copy);
    copy.run(stream);
  };
  detail::gpu().enqueue(run, &command, sizeof command);
}

}  // namespace mantissa
