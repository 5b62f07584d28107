// Takes the place of the example op's launch.cu.

#include "fused_layer_norm/kernels.h"
#include "host_gpu/machine.h"

namespace example {

template <class Kernel>
void Launch<Kernel>::run(mantissa::GpuStream stream) const {
  host_gpu::submit(stream, [*this] {
    for (int64_t i = count - 1; i >= 0; --i) kernel(i);
  });
}

EXAMPLE_INSTANTIATE_LAUNCHES(float)
EXAMPLE_INSTANTIATE_LAUNCHES(mantissa::BFloat16)
EXAMPLE_INSTANTIATE_LAUNCHES(mantissa::Float16)

}  // namespace example
