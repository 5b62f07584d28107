#pragma once

#include "mantissa/core/tensor.h"

// One layer of a recurrent network, in one direction, over `x` of [time, batch, in]. nn::LSTM and nn::GRU
// stack them. From step to step the state stays in f32, and only the products' operands are narrowed.

namespace mantissa {

/// With PyTorch's order of gates, of which an LSTM has 4 and a GRU 3.
struct RecurrentWeights {
  Tensor weight_ih, weight_hh;  ///< [gates * width, in] and [gates * width, width].
  Tensor bias_ih, bias_hh;      ///< [gates * width], or undefined.
};

struct RecurrentOptions {
  Tensor hidden, cell;  ///< The first state, [batch, width]. Undefined stands for zeros. A GRU has no cell.
  /// Integers [batch], for padded sequences. Past its length, a sequence's input is ignored and its output is
  /// zero.
  Tensor lengths;
  bool reverse = false;
};

struct LstmOutput {
  Tensor output;        ///< The hidden state after each step.
  Tensor hidden, cell;  ///< The last state.
};

struct GruOutput {
  Tensor output, hidden;
};

LstmOutput lstm(const Tensor& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});
GruOutput gru(const Tensor& x, const RecurrentWeights& weights, const RecurrentOptions& options = {});

}  // namespace mantissa
