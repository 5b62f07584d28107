#pragma once

#include <cuda_runtime_api.h>

#include "mantissa/core/error.h"

namespace mantissa::detail {

inline void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  // The runtime remembers the error, and would blame the next launch for it.
  static_cast<void>(cudaGetLastError());
  throw Error("CUDA could not ", action, ": ", cudaGetErrorString(status));
}

}  // namespace mantissa::detail
