#pragma once

#include "mantissa/autograd/functions/recurrent.h"
#include "mantissa/nn/module.h"

// Parameter names, such as weight_ih_l0 and bias_hh_l1_reverse, shapes and initial distributions are
// PyTorch's.

namespace mantissa::nn {

struct RecurrentLayerOptions {
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;  ///< Of the input and the output, which are otherwise [time, batch, features].
  double dropout = 0;        ///< Between layers.
  bool bidirectional = false;
};

struct RecurrentInputs {
  /// The first state, [layers * directions, batch, width], as the last one is. Undefined stands for zeros.
  Tensor hidden, cell;
  /// Integers [batch], for padded sequences. They take the place of PyTorch's packed ones.
  Tensor lengths;
};

/// `Output` is LstmOutput or GruOutput. The two directions' outputs are joined along the features.
template <class Output>
class Recurrent : public Module<Recurrent<Output>> {
 public:
  using Options = RecurrentLayerOptions;
  Recurrent(int64_t input_size, int64_t hidden_size, const Options& options = {});

  Output forward(const Tensor& x, const RecurrentInputs& inputs = {}) const;
  std::string extra_repr() const override;

 private:
  struct Direction {
    Parameter &weight_ih, &weight_hh, &bias_ih, &bias_hh;
  };

  Options options_;
  std::vector<Direction> directions_;  ///< In the order of the states.
};

struct LSTM : Recurrent<LstmOutput> {
  using Recurrent::Recurrent;
};
struct GRU : Recurrent<GruOutput> {
  using Recurrent::Recurrent;
};

}  // namespace mantissa::nn
