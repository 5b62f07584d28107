#include "support/checks.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "cpu/kernels.h"
#include "op_table/table.h"
#include "support/onnx_file.h"

#include "mantissa/autograd/observer.h"
#include "mantissa/core/file.h"
#include "mantissa/nn/onnx.h"
#include "mantissa/nn/safetensors.h"

namespace mantissa::test {
namespace {

constexpr std::array floating_dtypes{DType::f32, DType::bf16, DType::f16};
constexpr std::array integer_dtypes{DType::boolean, DType::u8, DType::i32, DType::i64};

enum class Layout : uint8_t { row_major, column_major, channels_last, gapped };
constexpr std::array layouts{Layout::row_major, Layout::column_major, Layout::channels_last, Layout::gapped};

// Listed before any test has registered an op of its own.
const std::vector<const OpDef*> built_in_ops = registered_ops();

const Table& table() {
  static const Table whole = [] {
    Table built;
    for (const auto add :
         {add_elementwise_cases, add_reduction_cases, add_shape_cases, add_product_cases, add_image_cases,
          add_loss_cases, add_quantize_cases, add_norm_cases, add_sequence_cases})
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

bool is_operand(const Input& input) { return input.values != Values::mask && input.values != Values::labels; }
bool takes_gradient(const Input& input) { return is_operand(input) && input.values != Values::constant; }

/// Values that `dtype` holds exactly. The floating ones are the same for every floating dtype.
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

DType expected_dtype(Result result, DType dtype) {
  if (result == Result::boolean) return DType::boolean;
  if (result == Result::index || (result == Result::summed && !is_floating(dtype))) return DType::i64;
  return result == Result::f32 || (result == Result::floating && !is_floating(dtype)) ? DType::f32 : dtype;
}

/// The largest relative error of one rounding.
double unit_roundoff(DType dtype) {
  return dtype == DType::bf16 ? 0x1p-8 : dtype == DType::f16 ? 0x1p-11 : 0x1p-24;
}

double largest_magnitude(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return largest;
}

/// A floating result may differ from the truth by fp32's arithmetic and one rounding, and an integer not at
/// all.
void check_values(const Tensor& actual, const Array& expected) {
  REQUIRE(actual.shape() == expected.shape);
  const DType dtype = actual.dtype();
  const std::vector<double> values = actual.to_vector<double>();
  const double arithmetic = 2e-6 * largest_magnitude(expected.values) + (dtype == DType::f16 ? 0x1p-25 : 0);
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
    check_values(output, expected);
  }
}

/// Some elements of one input's gradient, by central differences of the reference.
struct Slopes {
  std::vector<size_t> places;
  std::vector<double> values;
};

Slopes reference_slopes(const Case& c, Arrays inputs, size_t input, const Array& cotangent) {
  constexpr double step = 1e-7;
  std::vector<double>& values = inputs[input].values;
  // Large cases are sampled, as each slope runs the reference twice.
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
}

void check_backward(const Case& c, std::span<const DType> dtypes) {
  if (c.result == Result::boolean || c.result == Result::index) return;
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

}  // namespace

TEST_SUITE_BEGIN("op_table");

TEST_CASE("floating values match the reference") {
  // An odd count, so that work divides unevenly.
  const ThreadCount threads(3);
  for (const Case& c : table().cases) {
    const Arrays inputs = draw_inputs(c, DType::f32);
    const Array expected = c.reference(inputs);
    for (const DType dtype : floating_dtypes) check_forward(c, dtype, inputs, expected);
  }
}

TEST_CASE("integers give the reference's values, or are refused") {
  for (const Case& c : table().cases) {
    for (const DType dtype : integer_dtypes) {
      const Arrays inputs = draw_inputs(c, dtype);
      if (c.result == Result::floating_only) {
        check_error([&] { c.run(laid_out(c, inputs, dtype, Layout::row_major)); },
                    concat(c.op, ": needs floating tensors, but got ", dtype));
      } else if (const Tensors given = laid_out(c, inputs, dtype, Layout::row_major);
                 dtype == DType::boolean && (c.op == "neg" || (c.op == "sub" && given.size() == 2))) {
        check_error([&] { c.run(given); }, "negative");
      } else {
        check_forward(c, dtype, inputs, c.reference(inputs));
      }
    }
  }
}

TEST_CASE("gradients match finite differences of the reference") {
  const ThreadCount threads(3);
  for (const Case& c : table().cases) check_backward(c, floating_dtypes);
}

TEST_CASE("oneDNN's own bf16 kernels match the reference" * doctest::skip(device() != Device::cpu)) {
  struct Forced {
    Forced() { ops::cpu::force_onednn_bf16(true); }
    ~Forced() { ops::cpu::force_onednn_bf16(false); }
  } const forced;
  for (const Case& c : table().cases) {
    if (find_op(c.op).precision() != PrecisionClass::lower) continue;
    const Arrays inputs = draw_inputs(c, DType::bf16);
    check_forward(c, DType::bf16, inputs, c.reference(inputs));
    check_backward(c, std::array{DType::bf16});
  }
}

TEST_CASE("bad inputs are refused with a message that names the op and the cause") {
  for (const Refusal& refusal : table().refusals) check_error(refusal.call, refusal.message);
}

TEST_CASE("every registered op has a case that runs it, and every op that runs is registered") {
  struct Names final : Observer {
    void after_forward(const OpEvent& event) override {
      CHECK(&find_op(event.op.name()) == &event.op);
      seen.emplace(event.op.name());
    }
    std::set<std::string> seen;
  };
  std::set<std::string> covered;
  for (const Case& c : table().cases) {
    Names names;
    const ObserverGuard observing(names);
    c.run(laid_out(c, draw_inputs(c, DType::f32), DType::f32, Layout::column_major));
    CHECK_MESSAGE(names.seen.contains(c.op), describe(c));
    covered.insert(c.op);
  }
  covered.insert("fused_layer_norm");  // The example's, in the programs that also hold the scenarios.
  for (const OpDef* op : built_in_ops) CHECK_MESSAGE(covered.contains(std::string(op->name())), op->name());
}

TEST_CASE("every op with a mapping exports to a file that ONNX's checker accepts" *
          doctest::skip(device() != Device::cpu)) {
  // tests/peer/exports.py names a folder, to check and run all the files. Here one of each op is checked.
  const TemporaryFolder temporary;
  const char* kept = std::getenv("MANTISSA_EXPORTED_CASES");
  std::set<std::string> checked, unmapped;
  for (const Case& c : table().cases) {
    INFO(describe(c));
    const Arrays arrays = draw_inputs(c, DType::f32);
    TensorMap tensors;
    std::vector<nn::OnnxInput> inputs;
    for (const Tensor& input : laid_out(c, arrays, DType::f32, Layout::row_major)) {
      inputs.push_back({concat("input", inputs.size()), input, {}});
      tensors[inputs.back().name] = input;
    }
    const std::filesystem::path stem =
        (kept != nullptr ? kept : temporary.path()) / concat(c.op, "-", &c - table().cases.data());
    nn::ModuleBase no_model;
    try {
      nn::export_onnx(
          no_model, inputs, [&](const Tensors& t) { return Tensors{tensors["output"] = c.run(t)}; },
          concat(stem, ".onnx"));
    } catch (const InputError&) {
      unmapped.insert(c.op);
      continue;
    }
    if (checked.insert(c.op).second) CHECK_NOTHROW(read_onnx(concat(stem, ".onnx")));
    if (kept != nullptr) nn::save_safetensors(concat(stem, ".safetensors"), {tensors});
  }
  // Batch norm and attention are here for their cases in training.
  CHECK(join({unmapped.begin(), unmapped.end()}) ==
        "attention, batch_norm, cross_entropy, dropout, mse_loss, nll_loss, quantize");
}

TEST_CASE("the manual lists every op under its class" * doctest::skip(device() != Device::cpu)) {
  std::map<std::string, std::vector<std::string>> by_class;
  for (const OpDef* op : built_in_ops) {
    if (op->name() == "fused_layer_norm") continue;
    by_class[op->kind() == OpKind::exact ? "never cast" : to_string(op->precision())].push_back(
        concat("`", op->name(), "`"));
  }
  const std::string page = read_text_file(OP_TABLE_PAGE, 1 << 20);
  for (auto& [precision, names] : by_class) {
    std::ranges::sort(names);
    const std::string row = concat("\n| ", precision, " | ", join(names), " |");
    CHECK_MESSAGE(page.find(row) != std::string::npos, row);
  }
}

TEST_SUITE_END();

}  // namespace mantissa::test
