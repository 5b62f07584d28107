#include "support/models.h"
#include "support/onnx_file.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

struct Formula : nn::Module<Formula> {
  explicit Formula(std::function<Tensor(const Tensor&)> function) : forward(std::move(function)) {}
  std::function<Tensor(const Tensor&)> forward;
};

}  // namespace

TEST_CASE("an export has opset 17, a dynamic batch and the model's own names") {
  const TemporaryFolder folder;
  SmallNet net;
  nn::export_onnx(net, ones({1, 4}), folder.path() / "net.onnx");
  const OnnxFile file = read_onnx(folder.path() / "net.onnx");
  CHECK(file.opset == 17);
  CHECK(join(file.signature) == "input[batch, 4], output[batch, 3]");
  for (const auto& entry : net.state_dict()) CHECK(file.weights.contains(entry.first));
  CHECK(net.is_training());
}

TEST_CASE("BART exports with three dynamic axes, and its tied table once") {
  const TemporaryFolder folder;
  models::Bart model(tiny_bart());
  const Tensor ids = random_tokens({2, 3});
  const amp::ResolvedPolicy half(amp::Policy::fp16());
  for (const CastPolicy* casts : std::array<const CastPolicy*, 2>{nullptr, &half}) {
    nn::export_onnx(model,
                    {{"source", ids, {{0, "batch"}, {1, "n"}}}, {"target", ids, {{0, "batch"}, {1, "m"}}}},
                    [&](const std::vector<Tensor>& x) { return std::vector{model(x[0], x[0] != 1, x[1])}; },
                    folder.path() / "bart.onnx", {.mixed = casts});
    const OnnxFile file = read_onnx(folder.path() / "bart.onnx");
    CHECK(join(file.signature) == "source[batch, n], target[batch, m], output[batch, m, 32]");
    CHECK(file.weights.count("lm_head.weight") + file.weights.count("model.shared.weight") == 1);
    CHECK(file.types.contains("FLOAT16") == (casts != nullptr));
  }
}

TEST_CASE("what cannot be exported is named, and no file is written") {
  const TemporaryFolder folder;
  const auto refused = [&](const std::function<Tensor(const Tensor&)>& function, const std::string& message) {
    nn::Sequential net;
    net.append<Formula>(function);
    check_error([&] { nn::export_onnx(net, ones({2, 3}), folder.path() / "net.onnx"); }, message);
    CHECK(std::filesystem::is_empty(folder.path()));
  };
  refused([](const Tensor& x) { return quantize(x, {NumberFormat::parse("e4m3")}); },
          "cannot export quantize in");
  refused([](const Tensor& x) { return dropout(x, 0.5); }, "the op has no mapping to ONNX");
  refused([](const Tensor& x) { return x.size(0) > 2 ? relu(x) : tanh(x); },
          "the model's ops change with the size");
  refused([](const Tensor& x) { return x + randn(x.shape()); },
          "that no op made changes with a dynamic axis");
}
