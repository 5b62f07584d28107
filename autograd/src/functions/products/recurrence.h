#pragma once

#include "functions/families.h"

#include "mantissa/ops/cells.h"

namespace mantissa::detail {

/// One call of lstm() or gru().
struct Recurrence {
  /// The op's inputs, in order.
  enum Input : uint8_t {
    sequence,
    weight_ih,
    weight_hh,
    bias_ih,
    bias_hh,
    first_hidden,
    first_cell,
    lengths
  };

  int64_t gate_width() const { return ops::gate_count(cell) * width; }

  ops::Cell cell;
  bool reverse;
  int64_t steps = 0, batch = 0, width = 0;
};

/// [time, batch, 1], true within each sequence's length.
inline Tensor within_lengths(int64_t steps, const Tensor& lengths) {
  return unsqueeze(unsqueeze(arange(steps, {DType::i64, lengths.device()}), 1) < lengths, 2);
}

/// The fused passes.
Tensor recur_forward(const Recurrence& recurrence, Forward& call);
void recur_backward(const Recurrence& recurrence, Backward& call);

}  // namespace mantissa::detail
