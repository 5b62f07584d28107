#pragma once

#include <cub/block/block_reduce.cuh>

#include "cuda/launch/launch.h"

#include "mantissa/core/error.h"

// Kernels that are included after this file are compiled.
#undef MANTISSA_LAUNCHES
#define MANTISSA_LAUNCHES(...) template struct __VA_ARGS__;

namespace mantissa::ops::cuda {

constexpr int block_size = 256;

__device__ __noinline__ inline void raise_amax(Amax amax, uint32_t magnitude) {
  atomicMax(amax.bits, amax.as_written(magnitude));
}

/// In each round, pairs of lanes swap their values. `combine` commutes, so all lanes end with the same bits.
template <class Value, class Combine>
__device__ Value combined_in_warp(Value value, Combine combine) {
  using Words = Pack<sizeof(Value) / 4, uint32_t>;
  MANTISSA_UNROLL
  for (int distance = 16; distance > 0; distance /= 2) {
    const auto own = bits_as<Words>(value);
    value = combine(
        value,
        bits_as<Value>(Words::of([&](int word) { return __shfl_xor_sync(~0U, own[word], distance); })));
  }
  return value;
}

__device__ inline uint32_t largest_in_warp(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(~0U, value);
#else
  return combined_in_warp(value, Larger());
#endif
}

/// A whole block, a warp, or a single thread.
template <int Size, class Index>
struct Team {
  __device__ static int member() { return static_cast<int>(threadIdx.x % Size); }

  template <class Body>
  __device__ void for_each(Index begin, Index end, Body body) const {
    MANTISSA_ROLLED
    for (Index i = begin + member(); i < end; i += Size) body(i);
  }

  template <class Body>
  __device__ void once(Body body) const {
    if (member() == 0) body();
  }

  __device__ void add_once(int64_t& counter, int amount) const {
    if (member() == 0)
      atomicAdd(reinterpret_cast<unsigned long long*>(&counter), static_cast<unsigned long long>(amount));
  }

  __device__ void raise_once(const Amax& amax, uint32_t magnitude) const {
    if (member() == 0) raise_amax(amax, magnitude);
  }

  template <class Value, class Load, class Combine>
  __device__ Value reduce(Index begin, Index end, Value identity, Load load, Combine combine) const {
    Value value = identity;
    for_each(begin, end, [&](Index i) { value = combine(value, load(i)); });
    if constexpr (Size == 32) {
      value = combined_in_warp(value, combine);
    } else if constexpr (Size > 1) {
      using BlockReduce = cub::BlockReduce<Value, Size>;
      __shared__ typename BlockReduce::TempStorage storage;
      __shared__ Value result;
      value = BlockReduce(storage).Reduce(value, combine);
      if (member() == 0) result = value;
      __syncthreads();
      value = result;
      // The next reduction may reuse both variables.
      __syncthreads();
    }
    return value;
  }
};

// A grid constant stays in the argument space, where a table can be indexed without each thread copying it.

template <class Kernel>
__global__ void __launch_bounds__(block_size) run_threads(const __grid_constant__ Threads<Kernel> launch) {
  using Index = typename IndexOf<Kernel>::Type;
  const Index i = static_cast<Index>(blockIdx.x) * block_size + static_cast<Index>(threadIdx.x);
  using Result = decltype(launch.kernel(i));
  if constexpr (std::is_void_v<Result>) {
    if (i < static_cast<Index>(launch.count)) launch.kernel(i);
  } else {
    const Result written = i < static_cast<Index>(launch.count) ? launch.kernel(i) : Result{};
    if (launch.amax.bits == nullptr) return;
    constexpr int warps = block_size / 32;
    __shared__ uint32_t of_warps[warps];
    const uint32_t own = largest_in_warp(magnitudes(written).fold(Larger()));
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = own;
    __syncthreads();
    if (threadIdx.x < 32)
      Team<32, Index>().raise_once(launch.amax, largest_in_warp(of_warps[threadIdx.x % warps]));
  }
}

template <int Size, class Kernel>
__global__ void __launch_bounds__(block_size) run_teams(const __grid_constant__ Teams<Kernel> launch) {
  using Index = typename IndexOf<Kernel>::Type;
  const Index i =
      static_cast<Index>(blockIdx.x) * (block_size / Size) + static_cast<Index>(threadIdx.x / Size);
  if (i < static_cast<Index>(launch.count)) launch.kernel(Team<Size, Index>(), i);
}

template <class Kernel>
__global__ void __launch_bounds__(block_size) run_columns(const __grid_constant__ Columns<Kernel> launch) {
  static_assert(tile_size == block_size);
  using Index = typename IndexOf<Kernel>::Type;
  using Value = decltype(launch.kernel.terms(0)(0));
  const auto width = static_cast<int>(blockDim.x), height = static_cast<int>(blockDim.y);
  const auto chunk = static_cast<Index>(blockIdx.y), chunk_rows = static_cast<Index>(launch.chunk_rows);
  const Index column = static_cast<Index>(blockIdx.x) * width + static_cast<Index>(threadIdx.x);
  const bool is_inside = column < static_cast<Index>(launch.columns);

  Value total{};
  if (is_inside) {
    const auto term = launch.kernel.terms(column);
    Index row = chunk * chunk_rows;
    const Index end = row + min(chunk_rows, static_cast<Index>(launch.rows) - row);
    // Two rows at a time, as one would leave too few loads in flight.
    MANTISSA_ROLLED
    for (row += static_cast<Index>(threadIdx.y); row + height < end; row += 2 * height)
      total = total + (term(row) + term(row + height));
    if (row < end) total = total + term(row);
  }

  // In each round the upper half of the tile's rows hands its totals to the lower half.
  __shared__ Value handed[block_size];
  const int member = static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x);
  MANTISSA_ROLLED
  for (int half = block_size / 2; half >= width; half /= 2) {
    if (member >= half && member < 2 * half) handed[member] = total;
    __syncthreads();
    if (member < half) total = total + handed[member + half];
  }
  if (is_inside && threadIdx.y == 0) launch.kernel.finish(chunk, column, total);
}

inline unsigned blocks_for(int64_t count, int64_t in_block) {
  return static_cast<unsigned>((count - 1) / in_block + 1);
}

template <class Launch>
void start(void (*function)(Launch), const Launch& launch, dim3 grid, dim3 block, GpuStream stream) {
  static_assert(sizeof launch <= 4096, "a kernel's arguments may take 4 KiB");
  void* argument = const_cast<Launch*>(&launch);
  const cudaError_t status = cudaLaunchKernel(function, grid, block, &argument, 0, stream);
  if (status != cudaSuccess) throw Error("CUDA could not launch a kernel: ", cudaGetErrorString(status));
}

template <class Kernel>
void Threads<Kernel>::run(GpuStream stream) const {
  start(run_threads<Kernel>, *this, blocks_for(count, block_size), block_size, stream);
}

template <class Kernel>
void Teams<Kernel>::run(GpuStream stream) const {
  auto function = run_teams<block_size, Kernel>;
  if constexpr (!TakesOnlyBlocks<Kernel>) {
    if (size != TeamSize::block)
      function = size == TeamSize::warp ? run_teams<32, Kernel> : run_teams<1, Kernel>;
  }
  start(function, *this, blocks_for(count, block_size / static_cast<int64_t>(size)), block_size, stream);
}

template <class Kernel>
void Columns<Kernel>::run(GpuStream stream) const {
  const auto width = static_cast<unsigned>(tile_width);
  start(run_columns<Kernel>, *this, {blocks_for(columns, width), blocks_for(rows, chunk_rows)},
        {width, block_size / width}, stream);
}

}  // namespace mantissa::ops::cuda
