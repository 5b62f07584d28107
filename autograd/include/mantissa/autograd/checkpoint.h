#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "mantissa/core/tensor.h"

namespace mantissa {

namespace detail {

/// Makes one block of the ops that this thread's tape records in its lifetime, unless it is inside another.
class CheckpointedBlock {
 public:
  CheckpointedBlock();
  ~CheckpointedBlock();
  CheckpointedBlock(const CheckpointedBlock&) = delete;
  CheckpointedBlock& operator=(const CheckpointedBlock&) = delete;

 private:
  std::weak_ptr<Recording> tape_;
};

}  // namespace detail

/// Activation checkpointing: calls a function or a module, and keeps only the tensors that enter it and those
/// inside it that take no gradient, such as masks. Backward
/// recomputes the rest, with the same random numbers and rounding, so the gradients have the same bits.
///
///     for (Block& block : blocks) x = checkpoint(block, x, mask);
///
/// It is the recorded ops that run again, and not `function`. So that may capture, take and return anything,
/// and its side effects, such as those on buffers, happen once.
template <class Function, class... Arguments>
decltype(auto) checkpoint(Function&& function, Arguments&&... arguments) {
  const detail::CheckpointedBlock block;
  return std::invoke(std::forward<Function>(function), std::forward<Arguments>(arguments)...);
}

}  // namespace mantissa
