#include "op_table/harness.h"

#include <numeric>

namespace mantissa::test {
namespace {

bool is_operand(const Input& input) { return input.values != Values::mask && input.values != Values::labels; }

DType expected_dtype(Result result, DType dtype) {
  if (result == Result::boolean) return DType::boolean;
  if (result == Result::index || (result == Result::summed && !is_floating(dtype))) return DType::i64;
  if (result == Result::f32 || result == Result::f32_only) return DType::f32;
  return result == Result::floating && !is_floating(dtype) ? DType::f32 : dtype;
}

}  // namespace

const Table& table() {
  static const Table whole = [] {
    Table built;
    for (const auto add :
         {add_elementwise_cases, add_reduction_cases, add_shape_cases, add_product_cases, add_image_cases,
          add_loss_cases, add_quantize_cases, add_norm_cases, add_sequence_cases, add_indexing_cases,
          add_rearranging_cases, add_resampling_cases, add_recurrent_cases, add_einsum_cases})
      add(built);
    return built;
  }();
  return whole;
}

std::string describe(const Case& c) {
  std::string text = concat("case ", &c - table().cases.data(), ": ", c.op);
  for (const Input& input : c.inputs) text += concat(" ", input.shape);
  return text;
}

bool takes_gradient(const Input& input) { return is_operand(input) && input.values != Values::constant; }

Array draw(const Input& input, DType dtype, std::mt19937& random) {
  int64_t count = 0;
  return generate(input.shape, [&](const Index&) -> double {
    const auto number = static_cast<int64_t>(random());
    if (input.values == Values::labels) return static_cast<double>(number % 4);
    const bool is_positive = input.values == Values::positive || input.values == Values::constant;
    if (input.values == Values::mask || dtype == DType::boolean)
      return is_positive || number % 2 == 1 ? 1 : 0;
    if (!is_floating(dtype))
      return static_cast<double>(number % 5 + (is_positive ? 1 : dtype == DType::u8 ? 0 : -2));
    if (input.values == Values::coarse) return static_cast<double>(number % 3 - 1);
    if (is_positive) return static_cast<double>(number % 112 + 16) / 64;
    const int64_t step = input.values == Values::distinct ? ++count * 97 % 251 : number % 251;
    return (static_cast<double>(step) - 125.5) / 64;
  });
}

Arrays draw_inputs(const Case& c, DType dtype) {
  std::mt19937 random(1);
  Arrays arrays;
  for (const Input& input : c.inputs) arrays.push_back(draw(input, dtype, random));
  return arrays;
}

Tensor laid_out(const Array& array, DType dtype, Layout layout) {
  const int rank = array.shape.size();
  Axes order = Axes::iota(rank);
  if (layout == Layout::column_major) std::reverse(order.begin(), order.end());
  if (layout == Layout::channels_last && rank > 2)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  const int64_t gap = layout == Layout::gapped ? 2 : 1;
  Strides strides = packed_strides(array.shape, order);
  for (int64_t& stride : strides) stride *= gap;

  // Reading a gap by mistake gives NaN.
  const Tensor buffer = full({gap * std::ssize(array.values)}, NAN, {dtype});
  Tensor tensor = buffer.as_strided(array.shape, strides, gap - 1);
  visit_dtype(dtype, [&]<class T>(T) {
    T* data = tensor.mutable_data<T>();
    for_each_index(array.shape, [&](const Index& index) {
      data[std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0})] =
          convert<T>(array(index));
    });
  });
  // The whole buffer moves, so that the gaps and the odd start do too.
  return here(buffer).as_strided(array.shape, strides, gap - 1);
}

Tensors laid_out(const Case& c, const Arrays& arrays, DType dtype, Layout layout) {
  Tensors tensors;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const DType fixed = c.inputs[i].values == Values::mask ? DType::boolean : DType::i64;
    tensors.push_back(laid_out(arrays[i], is_operand(c.inputs[i]) ? dtype : fixed, layout));
  }
  return tensors;
}

double unit_roundoff(DType dtype) {
  return dtype == DType::bf16 ? 0x1p-8 : dtype == DType::f16 ? 0x1p-11 : 0x1p-24;
}

double largest_magnitude(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return largest;
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Array random_signs(const Shape& shape, std::mt19937& random) {
  return generate(shape, [&](const Index&) { return random() % 2 == 0 ? 1.0 : -1.0; });
}

Arrays moved(Arrays inputs, const Arrays& direction, double distance) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t j = 0; j < direction[i].values.size(); ++j)
      inputs[i].values[j] += distance * direction[i].values[j];
  }
  return inputs;
}

void check_values(const Tensor& actual, const Array& expected, double inner_error) {
  REQUIRE(actual.shape() == expected.shape);
  const DType dtype = actual.dtype();
  const std::vector<double> values = actual.to_vector<double>();
  const double arithmetic =
      (2e-6 + inner_error) * largest_magnitude(expected.values) + (dtype == DType::f16 ? 0x1p-25 : 0);
  for (size_t i = 0; i < values.size(); ++i) {
    double truth = expected.values[i];
    if (dtype == DType::boolean) truth = truth != 0 ? 1 : 0;
    if (dtype == DType::u8) truth -= 256 * std::floor(truth / 256);
    const double allowed = is_floating(dtype) ? unit_roundoff(dtype) * std::abs(truth) + arithmetic : 0;
    const bool agrees = std::isnan(truth) ? std::isnan(values[i])
                                          : values[i] == truth || std::abs(values[i] - truth) <= allowed;
    if (!agrees) FAIL("element ", i, " is ", values[i], " instead of ", truth);
  }
}

void check_forward(const Case& c, DType dtype, const Arrays& inputs, const Array& expected) {
  for (const Layout layout : layouts) {
    INFO(describe(c), " in ", to_string(dtype), ", layout ", static_cast<int>(layout));
    const Tensor output = c.run(laid_out(c, inputs, dtype, layout));
    CHECK(output.dtype() == expected_dtype(c.result, dtype));
    check_values(output, expected, c.inner_roundings * unit_roundoff(dtype));
  }
}

}  // namespace mantissa::test
