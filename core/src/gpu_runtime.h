#pragma once

#include <memory>
#include <string>

#include "mantissa/core/gpu.h"

// From cuda/gpu.cpp, or from no_cuda.cpp in a build without the toolkit.

namespace mantissa::detail {

/// Why no GPU can be used, or nothing if one can.
std::string find_gpu_obstacle();
std::unique_ptr<Gpu> start_gpu();

}  // namespace mantissa::detail
