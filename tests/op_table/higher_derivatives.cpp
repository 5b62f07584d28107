#include "op_table/harness.h"

#include "mantissa/autograd/grad.h"

namespace mantissa::test {
namespace {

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

/// The reference's third derivative along `direction`, in each output element.
std::vector<double> third_differences(const Case& c, const Arrays& inputs, const Arrays& direction,
                                      double step) {
  const auto at = [&](double steps) { return c.reference(moved(inputs, direction, steps * step)).values; };
  const std::array points{at(2), at(1), at(-1), at(-2)};
  std::vector<double> differences;
  for (size_t i = 0; i < points[0].size(); ++i) {
    differences.push_back((points[0][i] - 2 * points[1][i] + 2 * points[2][i] - points[3][i]) /
                          (2 * step * step * step));
  }
  return differences;
}

/// Only a third derivative needs the gradients of the ops in gradient rules to be differentiable too.
void check_third_derivative(const Case& c) {
  INFO(describe(c));
  const Arrays inputs = draw_inputs(c, DType::f32);
  std::mt19937 random(5);
  Arrays direction;
  for (const Input& input : c.inputs)
    direction.push_back(takes_gradient(input) ? draw({input.shape}, DType::f32, random) : Array());
  const std::vector<double> expected = third_differences(c, inputs, direction, 1e-3),
                            fine = third_differences(c, inputs, direction, 5e-4),
                            coarse = third_differences(c, inputs, direction, 2e-3);
  Array cotangent = random_signs(c.reference(inputs).shape, random);
  double squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    // Rounding spoils the fine difference of a long sum, and a kink nearby spoils the coarse one.
    const double disagreement = std::min(std::abs(fine[i] - expected[i]), std::abs(coarse[i] - expected[i]));
    const bool is_smooth = disagreement <= 1e-3 * (1 + std::abs(expected[i]));
    if (!is_smooth) cotangent.values[i] = 0;
    squares += is_smooth ? 1 + expected[i] * expected[i] : 0;
  }
  CHECK(2 * std::ranges::count(cotangent.values, 0.0) <= std::ssize(expected));

  const Tape tape;
  Tensors tensors = laid_out(c, inputs, DType::f32, Layout::row_major);
  const Tensor distance = watch(zeros({}, {DType::f32, tensors.front().device()}));
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (takes_gradient(c.inputs[i]))
      tensors[i] = tensors[i] + distance * laid_out(direction[i], DType::f32, Layout::row_major);
  }
  Tensor derivative = sum(c.run(tensors) * laid_out(cotangent, DType::f32, Layout::row_major));
  for (int order = 0; order < 3; ++order) derivative = grad(derivative, distance);
  CHECK(std::abs(derivative.item() - dot(expected, cotangent.values)) <= 1e-3 * std::sqrt(squares));
}

bool has_input_to_move(const Case& c) {
  return has_gradients(c) && std::ranges::any_of(c.inputs, [](const Input& input) {
           return takes_gradient(input) && element_count(input.shape) > 0;
         });
}

}  // namespace

TEST_SUITE_BEGIN("op_table");

TEST_CASE("second derivatives match finite differences of the reference") {
  for (const Case& c : table().cases) {
    if (has_input_to_move(c)) check_second_derivatives(c);
  }
}

TEST_CASE("third derivatives match finite differences of the reference") {
  for (const Case& c : table().cases) {
    if (has_input_to_move(c)) check_third_derivative(c);
  }
}

TEST_SUITE_END();

}  // namespace mantissa::test
