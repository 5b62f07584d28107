#pragma once

#include "cuda/launch/word.h"
#include "cuda/views/pack.h"

#include "mantissa/core/gpu.h"

// The ways to run a kernel. A kernel is a plain struct that never sees a thread or a block, so it is right
// for any geometry, and for a loop on the host. launch.cuh defines them for a GPU.

/// Follows each kernel, to name its launcher. It takes effect only after a definition of the launchers.
#define MANTISSA_LAUNCHES(...)

namespace mantissa::ops::cuda {

using mantissa::detail::GpuStream;

/// A kernel over views says that it indexes as they do.
template <class Kernel>
struct IndexOf {
  using Type = int64_t;
};
template <class Kernel>
requires requires { typename Kernel::Index; }
struct IndexOf<Kernel> {
  using Type = typename Kernel::Index;
};

/// Calls kernel(i) for each i, in any order, through Thrust. For kernels that no view speeds up.
template <class Kernel>
struct ForEach {
  Kernel kernel;
  int64_t count;

  void run(GpuStream stream) const;
};

/// An f32 that starts at zero, and that a kernel raises to the largest magnitude of what it writes.
struct Amax {
  uint32_t* bits = nullptr;  ///< Null if none is wanted.
  Word<DType> written_as = DType::f32;

  /// Rounding keeps the order of magnitudes, so only the largest needs it.
  MANTISSA_PORTABLE uint32_t as_written(uint32_t magnitude) const {
    auto value = bits_as<float>(magnitude);
    if (written_as == DType::f16) value = to_float(to_float16(value));
    if (written_as == DType::bf16) value = to_float(to_bfloat16(value));
    return bits_as<uint32_t>(value);
  }
};

/// Calls kernel(i) for each i, in any order. A kernel that returns a pack has it measured in `amax`.
template <class Kernel>
struct Threads {
  Kernel kernel;
  int64_t count;
  Amax amax;

  void run(GpuStream stream) const;
};

/// How many threads share one team's loops.
enum class TeamSize : int64_t { thread = 1, warp = 32, block = 256 };

/// A kernel that says so is compiled for no smaller team.
template <class Kernel>
concept TakesOnlyBlocks = Kernel::takes_only_blocks;

/// Calls kernel(team, i) for each i, where a team of threads shares the loops inside. A team has
///
///   reduce(begin, end, identity, load, combine)  whose result every member gets; combine must commute
///   for_each(begin, end, body) and once(body)
///   add_once(counter, amount) and raise_once(amax, magnitude), which are atomic
///
/// Memory is written only through those, and a team never reads what it has written.
template <class Kernel>
struct Teams {
  Kernel kernel;
  int64_t count;
  TeamSize size;

  void run(GpuStream stream) const;
};

inline constexpr int tile_size = 256;

/// Adds up each chunk of rows of each column of packs. A block takes a tile, so that neighbouring threads
/// read neighbouring columns. The kernel's terms(column) gives a function from a row to its term, which is a
/// value with + and a zero {}. Its finish(chunk, column, total) takes each sum.
template <class Kernel>
struct Columns {
  Kernel kernel;
  int64_t rows, columns, chunk_rows;
  int64_t tile_width;  ///< A power of two.

  void run(GpuStream stream) const;
};

}  // namespace mantissa::ops::cuda
