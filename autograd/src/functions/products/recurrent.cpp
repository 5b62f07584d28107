#include "mantissa/autograd/functions/recurrent.h"

#include "functions/composites.h"
#include "functions/products/recurrence.h"

namespace mantissa {
namespace {

using detail::Tensors;
using ops::Cell;

constexpr OpDef recurrent_def(std::string_view name) {
  using enum Role;
  return {name,
          PrecisionClass::lower,
          {activation, weight, weight, bias, bias, state, state, Role::index},
          detail::is_product};
}

constexpr OpDef lstm_def = recurrent_def("lstm"), gru_def = recurrent_def("gru");

class RecurrentOp final : public Composite, detail::Recurrence {
 public:
  explicit RecurrentOp(const Recurrence& recurrence)
      : Composite(recurrence.cell == Cell::lstm ? lstm_def : gru_def), Recurrence(recurrence) {}

  void validate(Inputs in) override {
    if (in[sequence].rank() != 3 || in[sequence].size(0) == 0)
      throw Error(name(), ": needs an input of [time, batch, features] with at least one step, but got ",
                  in[sequence].shape());
    steps = in[sequence].size(0);
    batch = in[sequence].size(1);
    width = in[weight_hh].rank() == 2 ? in[weight_hh].size(1) : 0;
    const auto check = [&](Input input, std::string_view what, const Shape& shape) {
      if ((in[input].defined() || input == weight_ih) && in[input].shape() != shape) {
        throw Error(name(), ": for an input of shape ", in[sequence].shape(), " and a width of ", width, ", ",
                    what, " must have the shape ", shape, ", but has ", in[input].shape());
      }
    };
    check(weight_hh, "weight_hh", {gate_width(), width});
    check(weight_ih, "weight_ih", {gate_width(), in[sequence].size(2)});
    for (const Input bias : {bias_ih, bias_hh}) check(bias, "a bias", {gate_width()});
    for (const Input state : {first_hidden, first_cell}) check(state, "the state", {batch, width});
  }

  Tensors body(Inputs in) override {
    const Tensor products = linear(in[sequence], in[weight_ih], in[bias_ih]);
    const auto or_zeros = [&](const Tensor& state) {
      return state.defined() ? state : zeros({batch, width}, {DType::f32, products.device()});
    };
    Tensor hidden = or_zeros(in[first_hidden]), memory = or_zeros(in[first_cell]);
    Tensors outputs(steps);
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t time = reverse ? steps - 1 - step : step;
      const auto [next_hidden, next_memory] =
          next_state(select(products, 0, time), linear(hidden, in[weight_hh], in[bias_hh]), hidden, memory);
      const Tensor goes_on = in[lengths].defined() ? unsqueeze(in[lengths] > time, 1) : Tensor();
      const auto unless_ended = [&](const Tensor& next, const Operand& other) {
        return goes_on.defined() ? where(goes_on, next, other) : next;
      };
      outputs[time] = unless_ended(next_hidden, 0);
      hidden = unless_ended(next_hidden, hidden);
      memory = unless_ended(next_memory, memory);
    }
    return cell == Cell::lstm ? Tensors{stack(outputs), hidden, memory} : Tensors{stack(outputs), hidden};
  }

  Attributes attributes() const override { return {{"reverse", reverse}, {"width", width}}; }
  double multiplications(Inputs in, const Tensor& /*output*/) const override {
    return static_cast<double>(steps * batch) *
           static_cast<double>(in[weight_ih].numel() + in[weight_hh].numel());
  }

 private:
  std::pair<Tensor, Tensor> next_state(const Tensor& from_input, const Tensor& from_hidden,
                                       const Tensor& hidden, const Tensor& memory) const {
    if (cell == Cell::lstm) {
      const Tensors gates = chunk(from_input + from_hidden, 4, 1);
      const Tensor kept = sigmoid(gates[1]) * memory + sigmoid(gates[0]) * tanh(gates[2]);
      return {sigmoid(gates[3]) * tanh(kept), kept};
    }
    const Tensors x = chunk(from_input, 3, 1), h = chunk(from_hidden, 3, 1);
    const Tensor candidate = tanh(x[2] + sigmoid(x[0] + h[0]) * h[2]);
    return {candidate + sigmoid(x[1] + h[1]) * (hidden - candidate), memory};
  }

  bool has_fused_kernel(const Forward& /*call*/) const override { return true; }

  Tensor fused_forward(Forward& call) override { return detail::recur_forward(*this, call); }
  void fused_backward(Backward& call) override { detail::recur_backward(*this, call); }
};

Tensors recur(Cell cell, Tensor x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  auto op = std::make_unique<RecurrentOp>(detail::Recurrence{cell, options.reverse});
  Tensor lengths = options.lengths;
  if (lengths.defined() && x.rank() == 3) {
    detail::check_integers(op->name(), "integer lengths", lengths);
    if (lengths.shape() != Shape{x.size(1)})
      throw Error(op->name(), ": there are ", x.size(1), " sequences, but their lengths have the shape ",
                  lengths.shape());
    // Looking each length up refuses one that is too long, with no read from the device.
    const Tensor possible = arange(x.size(0) + 1, {DType::i64, lengths.device()});
    lengths = detail::with_index_errors_of(concat(op->name(), ": among the lengths"),
                                           [&] { return gather(possible, 0, lengths); });
    // Padding that is not finite would otherwise spoil the weights' gradients.
    x = masked_fill(x, logical_not(detail::within_lengths(x.size(0), lengths)), 0);
  }
  return dispatch_all(std::move(op), {x, weights.weight_ih, weights.weight_hh, weights.bias_ih,
                                      weights.bias_hh, options.hidden, options.cell, lengths});
}

}  // namespace

detail::OpList detail::recurrent_ops() { return {&lstm_def, &gru_def}; }

LstmOutput lstm(const Tensor& x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  const Tensors outputs = recur(Cell::lstm, x, weights, options);
  return {outputs[0], outputs[1], outputs[2]};
}

GruOutput gru(const Tensor& x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  if (options.cell.defined()) throw Error("gru: has no cell state; give only the hidden one");
  const Tensors outputs = recur(Cell::gru, x, weights, options);
  return {outputs[0], outputs[1]};
}

}  // namespace mantissa
