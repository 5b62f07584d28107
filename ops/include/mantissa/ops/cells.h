#pragma once

#include "mantissa/core/tensor.h"

// The element-wise part of one step of an LSTM or a GRU. Every floating tensor is contiguous f32, with a row
// for each sequence of the batch. Gates are in PyTorch's order: i, f, g, o for an LSTM, and r, z, n for a
// GRU.

namespace mantissa::ops {

enum class Cell : uint8_t { lstm, gru };

constexpr int64_t gate_count(Cell cell) { return cell == Cell::lstm ? 4 : 3; }

/// What the forward pass fills in, and the backward pass reads.
struct CellStep {
  Cell cell;
  /// Where `time` has reached a sequence's i64 length, its state passes through. `lengths` may be undefined.
  int64_t time;
  Tensor lengths;
  Tensor last_hidden, last_memory;
  Tensor gates;  ///< It starts as the input's product, and ends as the activations.
  /// An LSTM's memory is its cell state. A GRU's is the recurrent product's part in its candidate.
  Tensor hidden, memory;
};

/// `product` is that of the last hidden state.
void cell_forward(const CellStep& step, const Tensor& product);

struct CellGradients {
  Tensor output;           ///< That of this step's output.
  Tensor through_product;  ///< What reached its hidden state through the next step's product.
  /// What reached its state in other ways. They are replaced by the same for the last state.
  Tensor hidden, memory;
  /// Results: those of the two products. An LSTM's are equal, and must be one tensor.
  Tensor input_product, hidden_product;
};

void cell_backward(const CellStep& step, const CellGradients& gradients);

}  // namespace mantissa::ops
