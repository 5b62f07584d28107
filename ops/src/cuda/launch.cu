#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include <algorithm>
#include <cub/block/block_reduce.cuh>

#include "cuda/launch.h"

#include "mantissa/core/error.h"

namespace mantissa::ops::cuda {
namespace {

/// A whole block, or with a size of 1 a single thread.
template <int Size>
struct Team {
  __device__ static int member() { return Size == 1 ? 0 : static_cast<int>(threadIdx.x); }

  template <class Body>
  __device__ void for_each(int64_t begin, int64_t end, Body body) const {
    for (int64_t i = begin + member(); i < end; i += Size) body(i);
  }

  template <class Body>
  __device__ void once(Body body) const {
    if (member() == 0) body();
  }

  __device__ void add_once(int64_t& counter, int amount) const {
    if (member() == 0)
      atomicAdd(reinterpret_cast<unsigned long long*>(&counter), static_cast<unsigned long long>(amount));
  }

  template <class Value, class Load, class Combine>
  __device__ Value reduce(int64_t begin, int64_t end, Value identity, Load load, Combine combine) const {
    Value value = identity;
    for_each(begin, end, [&](int64_t i) { value = combine(value, load(i)); });
    if constexpr (Size > 1) {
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

constexpr int block_size(int team_size) { return team_size == 1 ? 128 : team_size; }

/// A grid constant stays in the argument space, where a table can be indexed without each thread copying it.
template <int Size, class Kernel>
__global__ void __launch_bounds__(block_size(Size))
    run_teams(const __grid_constant__ Kernel kernel, int64_t count) {
  constexpr int64_t teams_in_block = block_size(Size) / Size;
  for (int64_t i = blockIdx.x * teams_in_block + threadIdx.x / Size; i < count;
       i += gridDim.x * teams_in_block)
    kernel(Team<Size>(), i);
}

template <int Size, class Kernel>
void launch_teams(const Kernel& kernel, int64_t count, GpuStream stream) {
  static_assert(sizeof(Kernel) + sizeof count <= 4096, "a kernel's arguments may take 4 KiB");
  constexpr int64_t teams_in_block = block_size(Size) / Size;
  const auto blocks = static_cast<unsigned>(std::min<int64_t>((count - 1) / teams_in_block + 1, INT32_MAX));
  run_teams<Size><<<blocks, block_size(Size), 0, stream>>>(kernel, count);
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess)
    throw Error("CUDA could not launch a kernel: ", cudaGetErrorString(status));
}

}  // namespace

template <class Kernel>
void ForEach<Kernel>::run(GpuStream stream) const {
  // This algorithm neither allocates nor waits, so a graph can capture it.
  try {
    thrust::for_each_n(thrust::cuda::par_nosync.on(stream), thrust::counting_iterator<int64_t>(0), count,
                       kernel);
  } catch (const thrust::system_error& error) {
    throw Error("CUDA could not launch a kernel: ", error.what());
  }
}

template <class Kernel>
void Teams<Kernel>::run(GpuStream stream) const {
  switch (size) {
    case TeamSize::thread:
      return launch_teams<1>(kernel, count, stream);
    case TeamSize::warp:
      return launch_teams<32>(kernel, count, stream);
    case TeamSize::block:
      return launch_teams<256>(kernel, count, stream);
  }
}

}  // namespace mantissa::ops::cuda

#include "cuda/kernels/all.h"
