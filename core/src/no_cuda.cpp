#include "gpu_runtime.h"

namespace mantissa::detail {

std::string find_gpu_obstacle() { return "this build was made without the CUDA toolkit and cuDNN"; }

std::unique_ptr<Gpu> start_gpu() { return nullptr; }

}  // namespace mantissa::detail
