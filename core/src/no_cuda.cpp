#include "gpu_runtime.h"

namespace mantissa::detail {

std::string find_gpu_obstacle() {
  return "this build has MANTISSA_CUDA off, or found no NVIDIA driver, CUDA toolkit or cuDNN";
}

std::unique_ptr<Gpu> start_gpu() { return nullptr; }

}  // namespace mantissa::detail
