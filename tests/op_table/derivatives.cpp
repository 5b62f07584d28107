#include <numeric>
#include <set>

#include "op_table/harness.h"

#include "mantissa/autograd/checkpoint.h"
#include "mantissa/autograd/grad.h"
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

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Array random_signs(const Shape& shape, std::mt19937& random) {
  return generate(shape, [&](const Index&) { return random() % 2 == 0 ? 1.0 : -1.0; });
}

/// An input that stays has no values in `direction`.
Arrays moved(Arrays inputs, const Arrays& direction, double distance) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t j = 0; j < direction[i].values.size(); ++j)
      inputs[i].values[j] += distance * direction[i].values[j];
  }
  return inputs;
}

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

/// The reference's derivatives in each output element: along `v`, and then along `u`.
struct Curvature {
  Arrays u, v;
  std::vector<double> along_v, along_both;
  std::vector<bool> is_smooth;  ///< False near a kink, where the differences mean nothing.
};

Curvature reference_curvature(const Case& c, const Arrays& inputs) {
  std::mt19937 random(4);
  Curvature found;
  for (const Input& input : c.inputs) {
    for (Arrays* direction : {&found.u, &found.v})
      direction->push_back(takes_gradient(input) ? draw({input.shape}, DType::f32, random) : Array());
  }
  const auto differences = [&](double step) {
    const auto at = [&](double by_u, double by_v) {
      return c.reference(moved(moved(inputs, found.u, by_u * step), found.v, by_v * step)).values;
    };
    const std::array corners{at(1, 1), at(1, -1), at(-1, 1), at(-1, -1)};
    std::pair<std::vector<double>, std::vector<double>> slopes;
    for (size_t i = 0; i < corners[0].size(); ++i) {
      const double ahead = corners[0][i] - corners[1][i], behind = corners[2][i] - corners[3][i];
      slopes.first.push_back((ahead + behind) / (4 * step));
      slopes.second.push_back((ahead - behind) / (4 * step * step));
    }
    return slopes;
  };
  std::tie(found.along_v, found.along_both) = differences(2e-5);
  const std::vector<double> coarse = differences(1e-4).second;
  for (size_t i = 0; i < coarse.size(); ++i)
    found.is_smooth.push_back(std::abs(coarse[i] - found.along_both[i]) <= 1e-2 * (1 + std::abs(coarse[i])));
  return found;
}

/// The derivatives of <grad(<output, cotangent>), v>: for each input, and last for the cotangent.
Tensors second_derivatives(const Case& c, Tensors inputs, const Array& cotangent, const Arrays& v,
                           DType dtype) {
  const Tape tape;
  Tensors varied, directions;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!takes_gradient(c.inputs[i])) continue;
    varied.push_back(inputs[i] = watch(inputs[i]));
    directions.push_back(laid_out(v[i], DType::f32, Layout::row_major));
  }
  const Tensor weights = watch(laid_out(cotangent, dtype, Layout::column_major));
  const Tensors gradients = grad({c.run(inputs)}, varied, {.grad_outputs = {weights}});
  varied.push_back(weights);
  const NoGrad constants;
  return grad(gradients, varied, {.grad_outputs = directions, .allow_unused = true});
}

void check_second_derivatives(const Case& c) {
  const Arrays inputs = draw_inputs(c, DType::f32);
  const Curvature expected = reference_curvature(c, inputs);
  std::mt19937 random(2);
  Array cotangent = draw({c.reference(inputs).shape}, DType::f32, random);
  for (size_t i = 0; i < cotangent.values.size(); ++i) cotangent.values[i] *= expected.is_smooth[i] ? 1 : 0;
  INFO(describe(c));
  CHECK(2 * std::ranges::count(expected.is_smooth, true) >= std::ssize(expected.is_smooth));

  for (const DType dtype : floating_dtypes) {
    INFO("in ", to_string(dtype));
    const double tolerance = dtype == DType::f32 ? 2e-4 : 6 * unit_roundoff(dtype);
    const Tensors found =
        second_derivatives(c, laid_out(c, inputs, dtype, Layout::gapped), cotangent, expected.v, dtype);
    const std::vector<double> along_v = found.back().to_vector<double>();
    const double allowed = tolerance * largest_magnitude(along_v) + 1e-6;
    for (size_t i = 0; i < along_v.size(); ++i) {
      if (expected.is_smooth[i] && !(std::abs(along_v[i] - expected.along_v[i]) <= allowed))
        FAIL("the slope of output element ", i, " is ", along_v[i], " instead of ", expected.along_v[i]);
    }
    double along_both = 0, squares = 0;
    auto derivative = found.begin();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!takes_gradient(c.inputs[i]) || !(derivative++)->defined()) continue;
      const std::vector<double> values = (derivative - 1)->to_vector<double>();
      along_both += dot(values, expected.u[i].values);
      squares += dot(values, values);
    }
    // The second term is the rounding of the reference's own differences.
    const double noise = 1e-5 * std::sqrt(along_v.size()) * (1 + largest_magnitude(along_v));
    CHECK(std::abs(along_both - dot(expected.along_both, cotangent.values)) <=
          tolerance * std::sqrt(squares) + noise);
  }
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

TEST_CASE("second derivatives match finite differences of the reference") {
  for (const Case& c : table().cases) {
    const auto can_move = [](const Input& input) {
      return takes_gradient(input) && element_count(input.shape) > 0;
    };
    if (has_gradients(c) && std::ranges::any_of(c.inputs, can_move)) check_second_derivatives(c);
  }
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
  CHECK(join({composites.begin(), composites.end()}) ==
        "attention, batch_norm, cross_entropy, layer_norm, logsumexp, mse_loss, nll_loss, norm, var");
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
