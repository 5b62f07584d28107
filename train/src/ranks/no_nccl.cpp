#include "ranks/transport.h"

#include "mantissa/core/error.h"

namespace mantissa::train::nccl {

void begin_reduction(const Tensor& /*values*/, Combine /*combine*/) {
  throw InputError(
      "this build found no nccl.h, which ranks on GPUs need; add its folder to CMAKE_PREFIX_PATH, or use the "
      "cpu");
}

void finish_reductions() {}

}  // namespace mantissa::train::nccl
