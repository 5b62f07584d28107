#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>

#include "mantissa/autograd/parameter.h"

namespace mantissa::detail {

/// The last that next_moment() gave.
uint64_t latest_moment();

/// What every handle to a parameter shares. Several threads may use one parameter, hence the lock.
struct ParameterState {
  struct WorkingCopy {
    Tensor values;
    uint64_t master_version = 0;
  };

  WorkingCopy& copy_in(DType dtype) { return copies[dtype == DType::f16 ? 0 : 1]; }
  Tensor working_copy(const Tensor& master, DType dtype);
  void accumulate(ScaledGradient addend, const std::shared_ptr<Journal>& pass);
  /// The last pass behind its gradient, unless a step has been taken on that. Otherwise null.
  std::shared_ptr<Journal> open_pass();
  bool has_pending_grad();

  std::atomic<bool> requires_grad = true;
  std::atomic<int> holders = 0;
  std::atomic<uint64_t> trainable_since = next_moment(), frozen_since = 0;
  std::atomic<bool> is_stored_for_policy = false;
  std::mutex mutex;
  std::weak_ptr<const void> owner;
  ScaledGradient grad;
  uint64_t grad_moment = 0;  ///< When a backward pass last added to it, or 0 if it was set by hand.
  bool grad_is_applied = false;
  std::vector<std::shared_ptr<Journal>> passes;  ///< Those that produced a pending gradient.
  std::array<WorkingCopy, 2> copies;
  DType last_copied = DType::f16;
};

/// A function that makes its gradient what it is now.
std::function<void()> gradient_restorer(const std::shared_ptr<ParameterState>& parameter);

}  // namespace mantissa::detail
