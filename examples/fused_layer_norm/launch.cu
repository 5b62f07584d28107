#include "kernels.h"

#include "mantissa/core/error.h"

namespace example {

template <class Kernel>
__global__ void run_each(Kernel kernel, int64_t count) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) kernel(i);
}

template <class Kernel>
void Launch<Kernel>::run(mantissa::GpuStream stream) const {
  constexpr int threads = 64;
  run_each<<<static_cast<unsigned>(count / threads + 1), threads, 0, stream>>>(kernel, count);
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess)
    throw mantissa::Error("fused_layer_norm: ", cudaGetErrorString(status));
}

EXAMPLE_INSTANTIATE_LAUNCHES(float)
EXAMPLE_INSTANTIATE_LAUNCHES(mantissa::BFloat16)
EXAMPLE_INSTANTIATE_LAUNCHES(mantissa::Float16)

}  // namespace example
