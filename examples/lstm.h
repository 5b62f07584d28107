#pragma once

#include <mantissa/mantissa.h>

namespace example {

using namespace mantissa;

/// Gives, at each step of signals [batch, time, 1], its forecast of the next value.
struct Forecaster : nn::Module<Forecaster> {
  nn::LSTM& lstm = add<nn::LSTM>("lstm", 1, 128, nn::LSTM::Options{.num_layers = 2, .batch_first = true});
  nn::Linear& head = add<nn::Linear>("head", 128, 1);

  Tensor forward(const Tensor& signals) { return head(lstm(signals).output); }
};

}  // namespace example
