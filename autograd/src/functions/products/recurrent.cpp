#include "mantissa/autograd/functions/recurrent.h"

#include "functions/composites.h"
#include "functions/products/product.h"

#include "mantissa/ops/cells.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"
#include "mantissa/ops/runtime.h"

namespace mantissa {
namespace {

using detail::Product;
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

/// One place along the first axis, without the cost of an op.
Tensor at_time(const Tensor& steps, int64_t time) {
  return steps.as_strided({steps.size(1), steps.size(2)}, {steps.strides()[1], steps.strides()[2]},
                          time * steps.strides()[0]);
}

/// [time, batch, 1], true within each sequence's length.
Tensor within_lengths(int64_t steps, const Tensor& lengths) {
  return unsqueeze(unsqueeze(arange(steps, {DType::i64, lengths.device()}), 1) < lengths, 2);
}

/// The fused passes take all the steps in one product wherever a step does not wait for the last, and keep
/// the states in arrays of one more place than there are steps.
class Recurrence final : public Composite {
 public:
  Recurrence(Cell cell, bool reverse)
      : Composite(cell == Cell::lstm ? lstm_def : gru_def), cell_(cell), reverse_(reverse) {}

  void validate(Inputs in) override {
    if (in[sequence].rank() != 3 || in[sequence].size(0) == 0)
      throw Error(name(), ": needs an input of [time, batch, features] with at least one step, but got ",
                  in[sequence].shape());
    steps_ = in[sequence].size(0);
    batch_ = in[sequence].size(1);
    width_ = in[weight_hh].rank() == 2 ? in[weight_hh].size(1) : 0;
    const auto check = [&](Input input, std::string_view what, const Shape& shape) {
      if ((in[input].defined() || input == weight_ih) && in[input].shape() != shape) {
        throw Error(name(), ": for an input of shape ", in[sequence].shape(), " and a width of ", width_,
                    ", ", what, " must have the shape ", shape, ", but has ", in[input].shape());
      }
    };
    check(weight_hh, "weight_hh", {gate_width(), width_});
    check(weight_ih, "weight_ih", {gate_width(), in[sequence].size(2)});
    for (const Input bias : {bias_ih, bias_hh}) check(bias, "a bias", {gate_width()});
    for (const Input state : {first_hidden, first_cell}) check(state, "the state", {batch_, width_});
  }

  Tensors body(Inputs in) override {
    const Tensor products = linear(in[sequence], in[weight_ih], in[bias_ih]);
    const auto or_zeros = [&](const Tensor& state) {
      return state.defined() ? state : zeros({batch_, width_}, {DType::f32, products.device()});
    };
    Tensor hidden = or_zeros(in[first_hidden]), memory = or_zeros(in[first_cell]);
    Tensors outputs(steps_);
    for (int64_t step = 0; step < steps_; ++step) {
      const int64_t time = time_of(step);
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
    return cell_ == Cell::lstm ? Tensors{stack(outputs), hidden, memory} : Tensors{stack(outputs), hidden};
  }

  Attributes attributes() const override { return {{"reverse", reverse_}, {"width", width_}}; }

 private:
  /// The inputs, and then what the fused pass saves.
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
  enum Saved : uint8_t { saved_gates = lengths + 1, saved_hidden, saved_memory };

  std::pair<Tensor, Tensor> next_state(const Tensor& from_input, const Tensor& from_hidden,
                                       const Tensor& hidden, const Tensor& memory) const {
    if (cell_ == Cell::lstm) {
      const Tensors gates = chunk(from_input + from_hidden, 4, 1);
      const Tensor cell = sigmoid(gates[1]) * memory + sigmoid(gates[0]) * tanh(gates[2]);
      return {sigmoid(gates[3]) * tanh(cell), cell};
    }
    const Tensors x = chunk(from_input, 3, 1), h = chunk(from_hidden, 3, 1);
    const Tensor candidate = tanh(x[2] + sigmoid(x[0] + h[0]) * h[2]);
    return {candidate + sigmoid(x[1] + h[1]) * (hidden - candidate), memory};
  }

  bool has_fused_kernel(Inputs /*inputs*/) const override { return true; }

  Tensor fused_forward(Forward& call) override {
    const Inputs in = call.inputs();
    const TensorOptions floats{DType::f32, in[sequence].device()};
    const Tensor gates = Product(kernels({steps_, batch_}, in[weight_ih]), call.rounder())
                             .output(in[sequence], in[weight_ih], DType::f32, in[bias_ih]);
    const Tensor hidden = Tensor::empty({steps_ + 1, batch_, width_}, floats),
                 memory = Tensor::empty(hidden.shape(), floats);
    const auto start = [&](const Tensor& states, const Tensor& first) {
      ops::copy(first.defined() ? first : ops::number(0), at_time(states, reverse_ ? steps_ : 0));
    };
    start(hidden, in[first_hidden]);
    start(memory, in[first_cell]);

    const detail::LinearKernels one_step = kernels({batch_}, in[weight_hh]);
    Product product(one_step, call.rounder().for_product(1));
    const Tensor weight = for_many_products(in[weight_hh]),
                 bias = in[bias_hh].defined() ? ops::cast(in[bias_hh], DType::f32) : Tensor();
    for (int64_t step = 0; step < steps_; ++step) {
      const ops::CellStep cells = cells_at(time_of(step), in[lengths], gates, hidden, memory);
      ops::cell_forward(cells, product.output(as_operand(cells.last_hidden, call.rounder(), call.dtype()),
                                              weight, DType::f32, bias));
    }

    call.save({gates, hidden, memory});
    const auto last = [&](const Tensor& states) {
      return ops::map(ops::Formula::identity, call.dtype(), at_time(states, reverse_ ? 0 : steps_));
    };
    call.add_output(last(hidden));
    if (cell_ == Cell::lstm) call.add_output(last(memory));
    const Tensor outputs = states_at(hidden, reverse_ ? 0 : 1);
    if (!in[lengths].defined()) return ops::cast(outputs, call.dtype());
    return ops::map(ops::Formula::where, call.dtype(), within_lengths(steps_, in[lengths]), outputs,
                    ops::number(0));
  }

  void fused_backward(Backward& call) override {
    const Tensor &gates = call.saved(saved_gates), &hidden = call.saved(saved_hidden),
                 &memory = call.saved(saved_memory);
    const auto own_copy = [&](const Tensor& grad) {
      Tensor copy = Tensor::empty({batch_, width_}, gates.options());
      ops::copy(grad.defined() ? grad : ops::number(0), copy);
      return copy;
    };
    ops::CellGradients grads{.through_product = own_copy({}),
                             .hidden = own_copy(call.grad(1)),
                             .memory = own_copy(cell_ == Cell::lstm ? call.grad(2) : Tensor())};
    const Tensor input_grads = Tensor::empty(gates.shape(), gates.options());
    const Tensor hidden_grads =
        cell_ == Cell::lstm ? input_grads : Tensor::empty(gates.shape(), gates.options());

    const detail::LinearKernels one_step = kernels({batch_}, call.saved(weight_hh));
    Product product(one_step, call.rounder().for_product(1));
    const Tensor no_grad = grads.through_product, weight = for_many_products(call.saved(weight_hh)),
                 &ends = call.saved(lengths);
    const DType dtype = call.saved(weight_hh).dtype();
    for (int64_t step = steps_ - 1; step >= 0; --step) {
      const int64_t time = time_of(step);
      grads.output =
          call.grad().defined() ? ops::packed(at_time(call.grad(), time), {0, 1}, DType::f32) : no_grad;
      grads.input_product = at_time(input_grads, time);
      grads.hidden_product = at_time(hidden_grads, time);
      ops::cell_backward(cells_at(time, ends, gates, hidden, memory), grads);
      grads.through_product = product.input_gradient(as_operand(grads.hidden_product, call.rounder(), dtype),
                                                     {weight}, DType::f32);
    }
    if (call.needs_grad(first_hidden)) call.set_grad(first_hidden, grads.hidden + grads.through_product);
    if (call.needs_grad(first_cell)) call.set_grad(first_cell, grads.memory);
    set_product_grads(call, input_grads, hidden_grads, states_at(hidden, reverse_ ? 1 : 0));
  }

  void set_product_grads(Backward& call, const Tensor& input_grads, const Tensor& hidden_grads,
                         const Tensor& last_hidden) const {
    const auto narrowed = [&](const Tensor& x) {
      return as_operand(x, call.rounder(), call.saved(weight_hh).dtype());
    };
    const Tensor narrow_grads = for_many_products(narrowed(input_grads));
    const detail::LinearKernels of_input = kernels({steps_, batch_}, call.saved(weight_ih)),
                                of_hidden = kernels({steps_, batch_}, call.saved(weight_hh));
    Product product(of_input, call.rounder());
    if (call.needs_grad(sequence))
      call.set_grad(sequence,
                    product.input_gradient(narrow_grads, {call.saved(weight_ih)}, call.grad_dtype(sequence)));
    if (call.needs_grad(weight_ih))
      call.set_grad(weight_ih, product.weight_gradient(narrow_grads, {call.saved(sequence)},
                                                       call.grad_dtype(weight_ih)));
    if (call.needs_grad(weight_hh)) {
      call.set_grad(weight_hh,
                    Product(of_hidden, call.rounder().for_product(1))
                        .weight_gradient(hidden_grads.is(input_grads) ? narrow_grads : narrowed(hidden_grads),
                                         {narrowed(last_hidden)}, call.grad_dtype(weight_hh)));
    }
    Tensor totals;
    if (call.needs_grad(bias_ih))
      call.set_grad(bias_ih, totals = ops::sum_to(input_grads, {gate_width()}, DType::f32));
    if (call.needs_grad(bias_hh))
      call.set_grad(bias_hh, totals.defined() && cell_ == Cell::lstm
                                 ? ops::clone(totals)
                                 : ops::sum_to(hidden_grads, {gate_width()}, DType::f32));
  }

  /// A recipe rounds it from f32 itself.
  static Tensor as_operand(const Tensor& x, const Rounder& rounder, DType dtype) {
    return rounder.rounding() != nullptr ? x : ops::cast(x, dtype);
  }

  /// Where the device would widen it for each product, that is done once.
  static Tensor for_many_products(const Tensor& operand) {
    return has_native_products(operand.device(), operand.dtype()) ? operand : ops::cast(operand, DType::f32);
  }

  detail::LinearKernels kernels(Shape rows, const Tensor& weight) const {
    Shape output = rows;
    rows.push_back(weight.size(1));
    output.push_back(gate_width());
    return {rows, weight.shape(), output};
  }

  ops::CellStep cells_at(int64_t time, const Tensor& ends, const Tensor& gates, const Tensor& hidden,
                         const Tensor& memory) const {
    const int64_t before = reverse_ ? time + 1 : time, after = reverse_ ? time : time + 1;
    return {cell_,
            time,
            ends,
            at_time(hidden, before),
            at_time(memory, before),
            at_time(gates, time),
            at_time(hidden, after),
            at_time(memory, after)};
  }

  Tensor states_at(const Tensor& states, int64_t first) const {
    return states.as_strided({steps_, batch_, width_}, states.strides(), first * states.strides()[0]);
  }
  int64_t time_of(int64_t step) const { return reverse_ ? steps_ - 1 - step : step; }
  int64_t gate_width() const { return ops::gate_count(cell_) * width_; }

  Cell cell_;
  bool reverse_;
  int64_t steps_ = 0, batch_ = 0, width_ = 0;
};

Tensors recur(Cell cell, Tensor x, const RecurrentWeights& weights, const RecurrentOptions& options) {
  auto op = std::make_unique<Recurrence>(cell, options.reverse);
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
    x = masked_fill(x, logical_not(within_lengths(x.size(0), lengths)), 0);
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
