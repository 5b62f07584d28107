#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "mantissa/autograd/parameter.h"

namespace mantissa::detail {

/// What every handle to a parameter shares. Several threads may use one parameter, hence the lock.
struct ParameterState {
  struct WorkingCopy {
    Tensor values;
    uint64_t master_version = 0;
  };

  WorkingCopy& copy_in(DType dtype) { return copies[dtype == DType::f16 ? 0 : 1]; }
  Tensor working_copy(const Tensor& master, DType dtype);
  void accumulate(ScaledGradient addend);

  std::atomic<bool> requires_grad = true;
  std::mutex mutex;
  ScaledGradient grad;
  bool grad_is_spent = false;
  std::array<WorkingCopy, 2> copies;
  DType last_copied = DType::f16;
};

}  // namespace mantissa::detail
