#include "mantissa/nn/recurrent.h"

#include "mantissa/autograd/functions.h"
#include "mantissa/nn/init.h"
#include "mantissa/nn/layer_settings.h"

namespace mantissa::nn {
namespace {

template <class Output>
constexpr bool is_lstm = std::is_same_v<Output, LstmOutput>;
template <class Output>
constexpr const char* layer_name = is_lstm<Output> ? "LSTM" : "GRU";

}  // namespace

template <class Output>
Recurrent<Output>::Recurrent(int64_t input_size, int64_t hidden_size, const Options& options)
    : options_(options) {
  if (input_size < 1 || hidden_size < 1 || options.num_layers < 1)
    throw Error(layer_name<Output>, ": the sizes and the number of layers must be positive");
  if (!(options.dropout >= 0 && options.dropout <= 1))
    throw Error(layer_name<Output>, ": the probability of dropout must be from 0 to 1, but is ",
                options.dropout);
  const int64_t gates = (is_lstm<Output> ? 4 : 3) * hidden_size, sides = options.bidirectional ? 2 : 1;
  for (int64_t i = 0; i < options.num_layers * sides; ++i) {
    const auto make = [&](const char* name, const Shape& shape, bool wanted = true) -> Parameter& {
      return this->add_parameter(concat(name, "_l", i / sides, i % sides == 1 ? "_reverse" : ""),
                                 wanted ? init::fan_in_uniform(shape, hidden_size) : Tensor());
    };
    directions_.push_back({make("weight_ih", {gates, i < sides ? input_size : sides * hidden_size}),
                           make("weight_hh", {gates, hidden_size}), make("bias_ih", {gates}, options.bias),
                           make("bias_hh", {gates}, options.bias)});
  }
}

template <class Output>
Output Recurrent<Output>::forward(const Tensor& x, const RecurrentInputs& inputs) const {
  const int64_t sides = options_.bidirectional ? 2 : 1, count = std::ssize(directions_);
  const int64_t features = directions_[0].weight_ih.size(1);
  if (x.rank() != 3 || x.size(2) != features) {
    throw Error(layer_name<Output>, ": needs an input of [",
                options_.batch_first ? "batch, time, " : "time, batch, ", features, "], but got ", x.shape());
  }
  Tensor sequence = options_.batch_first ? transpose(x, 0, 1) : x;
  const Shape state_shape{count, sequence.size(1), directions_[0].weight_hh.size(1)};
  const auto state_of = [&](const Tensor& states, int64_t i) {
    if (states.defined() && states.shape() != state_shape)
      throw Error(layer_name<Output>, ": the state must have the shape ", state_shape, ", but has ",
                  states.shape());
    return states.defined() ? select(states, 0, i) : states;
  };
  std::vector<Tensor> outputs, hidden, cells;
  for (int64_t i = 0; i < count; ++i) {
    const Direction& own = directions_[i];
    const RecurrentWeights weights{own.weight_ih, own.weight_hh, own.bias_ih, own.bias_hh};
    const RecurrentOptions options{state_of(inputs.hidden, i), state_of(inputs.cell, i), inputs.lengths,
                                   i % sides == 1};
    Output result;
    if constexpr (is_lstm<Output>) {
      result = lstm(sequence, weights, options);
      cells.push_back(result.cell);
    } else {
      result = gru(sequence, weights, options);
    }
    outputs.push_back(result.output);
    hidden.push_back(result.hidden);
    if (std::ssize(outputs) < sides) continue;
    sequence = dropout(sides == 1 ? outputs[0] : cat(outputs, 2), options_.dropout,
                       this->is_training() && i + 1 < count);
    outputs.clear();
  }
  Output result{options_.batch_first ? transpose(sequence, 0, 1) : sequence, stack(hidden)};
  if constexpr (is_lstm<Output>) result.cell = stack(cells);
  return result;
}

template <class Output>
std::string Recurrent<Output>::extra_repr() const {
  return LayerSettings(directions_[0].weight_ih.size(1), ", ", directions_[0].weight_hh.size(1))
      .add("num_layers", options_.num_layers, 1)
      .add("bias", options_.bias, true)
      .add("batch_first", options_.batch_first, false)
      .add("dropout", options_.dropout, 0)
      .add("bidirectional", options_.bidirectional, false);
}

template class Recurrent<LstmOutput>;
template class Recurrent<GruOutput>;

}  // namespace mantissa::nn
