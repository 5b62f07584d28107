#pragma once

#include "mantissa/ops/float_math.h"

// The arithmetic of an LSTM's and a GRU's step, for every back end. mantissa/ops/cells.h explains the arrays.

namespace mantissa::ops {

/// A pass leaves null what it does not use.
struct CellArrays {
  int64_t rows, width, gate_width, time;
  const int64_t* lengths;
  const float *last_hidden, *last_memory, *product, *output_grad, *product_grad;
  float *gates, *hidden, *memory;
  float *hidden_grad, *memory_grad, *input_product_grad, *hidden_product_grad;

  MANTISSA_PORTABLE bool is_lstm() const { return gate_width == 4 * width; }
  MANTISSA_PORTABLE bool has_ended(int64_t row) const { return lengths != nullptr && time >= lengths[row]; }

  // Below, `at` is a unit's place in the state, and `gate` that of its first gate.

  MANTISSA_PORTABLE void lstm_forward(int64_t at, int64_t gate) const {
    const int64_t i = gate, f = i + width, g = f + width, o = g + width;
    const float admit = math::sigmoid(gates[i] + product[i]), keep = math::sigmoid(gates[f] + product[f]);
    const float candidate = math::tanh(gates[g] + product[g]), show = math::sigmoid(gates[o] + product[o]);
    const float cell = keep * last_memory[at] + admit * candidate;
    gates[i] = admit;
    gates[f] = keep;
    gates[g] = candidate;
    gates[o] = show;
    memory[at] = cell;
    hidden[at] = show * math::tanh(cell);
  }

  MANTISSA_PORTABLE void lstm_backward(int64_t at, int64_t gate) const {
    const int64_t i = gate, f = i + width, g = f + width, o = g + width;
    const float admit = gates[i], keep = gates[f], candidate = gates[g], show = gates[o];
    const float squashed = math::tanh(memory[at]);
    const float grad = output_grad[at] + product_grad[at] + hidden_grad[at];
    const float cell_grad = memory_grad[at] + grad * show * (1 - squashed * squashed);
    input_product_grad[i] = cell_grad * candidate * admit * (1 - admit);
    input_product_grad[f] = cell_grad * last_memory[at] * keep * (1 - keep);
    input_product_grad[g] = cell_grad * admit * (1 - candidate * candidate);
    input_product_grad[o] = grad * squashed * show * (1 - show);
    memory_grad[at] = cell_grad * keep;
    hidden_grad[at] = 0;
  }

  MANTISSA_PORTABLE void gru_forward(int64_t at, int64_t gate) const {
    const int64_t r = gate, z = r + width, n = z + width;
    const float reset = math::sigmoid(gates[r] + product[r]), keep = math::sigmoid(gates[z] + product[z]);
    const float candidate = math::tanh(gates[n] + reset * product[n]);
    gates[r] = reset;
    gates[z] = keep;
    gates[n] = candidate;
    memory[at] = product[n];
    hidden[at] = candidate + keep * (last_hidden[at] - candidate);
  }

  MANTISSA_PORTABLE void gru_backward(int64_t at, int64_t gate) const {
    const int64_t r = gate, z = r + width, n = z + width;
    const float reset = gates[r], keep = gates[z], candidate = gates[n];
    const float grad = output_grad[at] + product_grad[at] + hidden_grad[at];
    const float candidate_grad = grad * (1 - keep) * (1 - candidate * candidate);
    input_product_grad[r] = hidden_product_grad[r] = candidate_grad * memory[at] * reset * (1 - reset);
    input_product_grad[z] = hidden_product_grad[z] = grad * (last_hidden[at] - candidate) * keep * (1 - keep);
    input_product_grad[n] = candidate_grad;
    hidden_product_grad[n] = candidate_grad * reset;
    hidden_grad[at] = grad * keep;
  }

  MANTISSA_PORTABLE void ended_forward(int64_t at, int64_t /*gate*/) const {
    hidden[at] = last_hidden[at];
    memory[at] = last_memory[at];
  }

  MANTISSA_PORTABLE void ended_backward(int64_t at, int64_t gate) const {
    hidden_grad[at] += product_grad[at];
    for (int64_t place = gate; place < gate + gate_width; place += width)
      input_product_grad[place] = hidden_product_grad[place] = 0;
  }

  /// Calls `loop(unit)`, where `unit(at, gate)` is this row's arithmetic. The choice is thus made outside the
  /// loop.
  template <class Loop>
  MANTISSA_PORTABLE void with_unit(int64_t row, Loop loop) const {
    if (product != nullptr) {
      if (has_ended(row)) return loop(Unit<&CellArrays::ended_forward>{*this});
      return is_lstm() ? loop(Unit<&CellArrays::lstm_forward>{*this})
                       : loop(Unit<&CellArrays::gru_forward>{*this});
    }
    if (has_ended(row)) return loop(Unit<&CellArrays::ended_backward>{*this});
    return is_lstm() ? loop(Unit<&CellArrays::lstm_backward>{*this})
                     : loop(Unit<&CellArrays::gru_backward>{*this});
  }

  template <auto Method>
  struct Unit {
    const CellArrays& arrays;
    MANTISSA_PORTABLE void operator()(int64_t at, int64_t gate) const { (arrays.*Method)(at, gate); }
  };
};

}  // namespace mantissa::ops
