#include <algorithm>
#include <cmath>
#include <set>

#include "cpu/kernels.h"
#include "op_table/harness.h"
#include "support/onnx_file.h"

#include "mantissa/autograd/observer.h"
#include "mantissa/core/file.h"
#include "mantissa/nn/onnx.h"
#include "mantissa/nn/safetensors.h"

namespace mantissa::test {
namespace {

constexpr std::array integer_dtypes{DType::boolean, DType::u8, DType::i32, DType::i64};

// Listed before any test has registered an op of its own.
const std::vector<const OpDef*> built_in_ops = registered_ops();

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
      if (c.result == Result::floating_only || c.result == Result::f32_only) {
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
      CHECK(is_built_in(event.op));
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
  CHECK(join({unmapped.begin(), unmapped.end()}) == "attention, batch_norm, dropout, multinomial, quantize");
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
