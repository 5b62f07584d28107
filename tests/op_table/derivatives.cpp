#include <set>

#include "op_table/harness.h"

#include "mantissa/autograd/checkpoint.h"
#include "mantissa/autograd/observer.h"

namespace mantissa::test {
namespace {

/// Gives `view`, whose values are those of its input. It lets a tensor with any strides pass its gradient on.
class StandIn final : public Op {
 public:
  explicit StandIn(Tensor view) : Op(definition), view_(std::move(view)) {}
  Tensor forward(Forward& /*call*/) override { return view_; }
  void backward(Backward& call) override { call.set_grad(0, call.grad()); }

 private:
  static constexpr OpDef definition{"stand_in", PrecisionClass::as_is, {Role::activation}};
  Tensor view_;
};

/// One input's gradient in some of its elements and along a random direction, by central differences of the
/// reference.
struct Slopes {
  std::vector<size_t> places;
  std::vector<double> values;
  std::vector<double> direction;
  double along_direction = 0;
};

Slopes reference_slopes(const Case& c, Arrays inputs, size_t input, const Array& cotangent) {
  constexpr double step = 1e-7;
  std::vector<double>& values = inputs[input].values;
  // Each slope runs the reference twice. In a large case, the direction stands for the other elements.
  const size_t count =
      std::min<size_t>(values.size(), std::max(values.size(), cotangent.values.size()) < 400 ? 400 : 5);
  Slopes slopes;
  for (size_t i = 0; i < count; ++i) {
    const size_t place = i * (values.size() - 1) / std::max<size_t>(count - 1, 1);
    const double original = values[place];
    values[place] = original + step;
    const Array above = c.reference(inputs);
    values[place] = original - step;
    const Array below = c.reference(inputs);
    values[place] = original;
    double slope = 0;
    for (size_t j = 0; j < above.values.size(); ++j)
      slope += cotangent.values[j] * (above.values[j] - below.values[j]) / (2 * step);
    slopes.places.push_back(place);
    slopes.values.push_back(slope);
  }
  if (values.empty()) return slopes;
  std::mt19937 random(3);
  Arrays direction(inputs.size());
  direction[input] = random_signs(inputs[input].shape, random);
  slopes.direction = direction[input].values;
  const Array above = c.reference(moved(inputs, direction, step)),
              below = c.reference(moved(inputs, direction, -step));
  slopes.along_direction =
      (dot(above.values, cotangent.values) - dot(below.values, cotangent.values)) / (2 * step);
  return slopes;
}

/// The gradients of the inputs for which `wanted` holds.
Tensors gradients_of(const Case& c, Tensors inputs, const Array& cotangent, Layout layout,
                     const std::function<bool(size_t)>& wanted) {
  Tape tape;
  std::vector<Parameter> parameters(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!takes_gradient(c.inputs[i]) || !wanted(i)) continue;
    parameters[i] = Parameter(inputs[i]);
    inputs[i] = dispatch(std::make_unique<StandIn>(inputs[i]), {parameters[i]});
  }
  const Tensor output = c.run(inputs);
  tape.backward(output, laid_out(cotangent, output.dtype(), layout));
  Tensors gradients;
  for (const Parameter& parameter : parameters)
    gradients.push_back(parameter.defined() ? parameter.grad() : Tensor());
  return gradients;
}

/// A 16-bit gradient is computed from rounded outputs, so it may be off by a few roundings of the largest
/// term.
void check_slopes(const Tensor& gradient, const Slopes& slopes, DType dtype) {
  REQUIRE(gradient.defined());
  const std::vector<double> values = gradient.to_vector<double>();
  const double allowed =
      (dtype == DType::f32 ? 1e-5 : 3 * unit_roundoff(dtype)) * largest_magnitude(values) + 1e-7;
  for (size_t i = 0; i < slopes.places.size(); ++i) {
    const double value = values[slopes.places[i]];
    if (!(std::abs(value - slopes.values[i]) <= allowed))
      FAIL("element ", slopes.places[i], " is ", value, " instead of ", slopes.values[i]);
  }
  // The elements' errors add up as a random walk does.
  const double along = dot(values, slopes.direction);
  if (!(std::abs(along - slopes.along_direction) <= allowed * std::sqrt(values.size())))
    FAIL("the directional derivative is ", along, " instead of ", slopes.along_direction);
}

/// Has each composite run as its body, and notes those that it met.
struct Unfused final : Observer {
  bool looks_inside(const OpDef& /*op*/) const override { return true; }
  void after_forward(const OpEvent& event) override { whole_ops.emplace(event.op.name()); }

  std::set<std::string> whole_ops;
  ObserverGuard guard{*this};
};

}  // namespace

void check_backward(const Case& c, std::span<const DType> dtypes) {
  if (!has_gradients(c)) return;
  const Arrays inputs = draw_inputs(c, DType::f32);
  std::mt19937 random(2);
  const Array cotangent = draw({c.reference(inputs).shape}, DType::f32, random);
  std::vector<Slopes> slopes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (takes_gradient(c.inputs[i])) slopes[i] = reference_slopes(c, inputs, i, cotangent);
  }
  const auto check = [&](DType dtype, Layout layout, const std::function<bool(size_t)>& wanted) {
    const Tensors gradients = gradients_of(c, laid_out(c, inputs, dtype, layout), cotangent, layout, wanted);
    for (size_t i = 0; i < inputs.size(); ++i) {
      INFO(describe(c), " in ", to_string(dtype), ", layout ", static_cast<int>(layout), ", gradient ", i);
      if (takes_gradient(c.inputs[i]) && wanted(i)) check_slopes(gradients[i], slopes[i], dtype);
    }
  };
  for (const DType dtype : dtypes) {
    for (const Layout layout : layouts) check(dtype, layout, [](size_t) { return true; });
  }
  // Each input alone, as an op saves and computes less when only some need a gradient.
  for (size_t only = 0; only < inputs.size(); ++only) {
    if (takes_gradient(c.inputs[only]))
      check(dtypes[0], Layout::row_major, [only](size_t i) { return i == only; });
  }
}

TEST_SUITE_BEGIN("op_table");

TEST_CASE("gradients match finite differences of the reference") {
  const ThreadCount threads(3);
  for (const Case& c : table().cases) check_backward(c, floating_dtypes);
}

TEST_CASE("each composite's body gives what its fused kernel does") {
  std::set<std::string> composites;
  for (const Case& c : table().cases) {
    const Arrays inputs = draw_inputs(c, DType::f32);
    const Tensors tensors = laid_out(c, inputs, DType::f32, Layout::column_major);
    const Tensor fused = c.run(tensors);
    const Unfused unfused;
    const Tensor plain = c.run(tensors);
    if (unfused.whole_ops.contains(c.op)) continue;
    composites.insert(c.op);
    check_values(plain, {fused.shape(), fused.to_vector<double>()});
    check_backward(c, std::array{DType::f32});
  }
  CHECK(
      join({composites.begin(), composites.end()}) ==
      "adaptive_max_pool2d, all, any, argsort, attention, batch_norm, binary_cross_entropy_with_logits, "
      "cross_entropy, einsum, elu, flip, gelu_tanh, glu, group_norm, gru, huber_loss, index_select, kl_div, "
      "l1_loss, layer_norm, leaky_relu, linear_cross_entropy, logsumexp, lstm, masked_fill, mse_loss, "
      "nll_loss, norm, one_hot, "
      "pad, prod, repeat, repeat_interleave, rms_norm, roll, rotary_embedding, scatter, silu, softplus, "
      "topk, tril, triu, var");
}

TEST_CASE("recomputing an op gives its gradients again, bit for bit") {
  for (const Case& c : table().cases) {
    if (!has_gradients(c) || std::ranges::none_of(c.inputs, takes_gradient)) continue;
    INFO(describe(c));
    Case checkpointed = c;
    checkpointed.run = [&](const Tensors& inputs) { return checkpoint(c.run, inputs); };
    const Tensors inputs = laid_out(c, draw_inputs(c, DType::bf16), DType::bf16, Layout::channels_last);
    std::mt19937 random(2);
    const Array cotangent = draw({c.run(inputs).shape()}, DType::f32, random);
    const auto all = [](size_t) { return true; };
    const Tensors plain = gradients_of(c, inputs, cotangent, Layout::row_major, all);
    const Tensors again = gradients_of(checkpointed, inputs, cotangent, Layout::row_major, all);
    for (size_t i = 0; i < plain.size(); ++i) CHECK((!plain[i].defined() || identical(plain[i], again[i])));
  }
}

TEST_SUITE_END();

}  // namespace mantissa::test
