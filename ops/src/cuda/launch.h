#pragma once

#include "mantissa/core/gpu.h"

// The two ways to run a kernel. launch.cu defines them, and is the only file that nvcc compiles.

/// Follows each kernel, to name its launcher. It takes effect only in kernels/all.h.
#define MANTISSA_LAUNCHES(...)

namespace mantissa::ops::cuda {

using mantissa::detail::GpuStream;

template <class Kernel>
struct ForEach {
  Kernel kernel;
  int64_t count;

  void run(GpuStream stream) const;
};

/// How many threads share one team's loops.
enum class TeamSize : int64_t { thread = 1, warp = 32, block = 256 };

template <class Kernel>
struct Teams {
  Kernel kernel;
  int64_t count;
  TeamSize size;

  void run(GpuStream stream) const;
};

}  // namespace mantissa::ops::cuda
