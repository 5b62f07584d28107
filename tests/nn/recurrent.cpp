#include <sstream>

#include "support/models.h"
#include "support/onnx_file.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

const nn::RecurrentLayerOptions deep{.num_layers = 2, .batch_first = true, .bidirectional = true};

/// Its outputs, and then each parameter's gradient.
template <class Layer>
std::vector<Tensor> one_pass(Layer& layer, const Tensor& x, const nn::RecurrentInputs& inputs = {}) {
  layer.zero_grad();
  Tape tape;
  const auto result = layer(x, inputs);
  tape.backward(sum(result.output) + sum(result.hidden));
  std::vector<Tensor> found{result.output, result.hidden};
  for (const Parameter& parameter : layer.parameters()) found.push_back(clone(parameter.grad()));
  return found;
}

}  // namespace

TEST_CASE("a stacked LSTM in both directions has PyTorch's names and shapes") {
  nn::LSTM layer(3, 5, deep);
  CHECK(layer.state_dict().size() == 16);
  CHECK(layer.state_dict().at("weight_ih_l1_reverse").shape() == Shape{20, 10});
  std::ostringstream printed;
  printed << layer;
  CHECK(printed.str().starts_with("LSTM(3, 5, num_layers=2, batch_first=true, bidirectional=true)"));
  const auto [output, hidden, cell] = layer(randn({2, 7, 3}));
  CHECK(output.shape() == Shape{2, 7, 10});
  CHECK(cell.shape() == Shape{4, 2, 5});
  CHECK(identical(select(hidden, 0, 2), slice(select(output, 1, -1), 1, 0, 5)));
  CHECK(identical(select(hidden, 0, 3), slice(select(output, 1, 0), 1, 5, 10)));
  check_error(
      [&] {
        layer(randn({2, 7, 4}));
      },
      "LSTM: needs an input of [batch, time, 3], but got [2, 7, 4]");
  check_error(
      [&] {
        layer(randn({2, 7, 3}), nn::RecurrentInputs{.hidden = zeros({2, 5})});
      },
      "LSTM: the state must have the shape [4, 2, 5]");
}

TEST_CASE_TEMPLATE("padding changes no output and no gradient, even if it is NaN", Layer, nn::LSTM, nn::GRU) {
  Layer layer(3, 5, deep);
  const Tensor x = randn({1, 4, 3});
  const std::vector<Tensor> plain = one_pass(layer, x);
  std::vector<Tensor> padded =
      one_pass(layer, pad(x, {0, 0, 0, 3}, {.value = NAN}), {.lengths = labels({4})});
  CHECK(all(slice(padded[0], 1, 4, 7) == 0).item<bool>());
  padded[0] = slice(padded[0], 1, 0, 4);
  for (size_t i = 0; i < plain.size(); ++i) CHECK(all(abs(plain[i] - padded[i]) < 1e-5).item<bool>());
}

TEST_CASE_TEMPLATE("a long batch, whose steps are taken in spans, gives the sum of its halves' gradients",
                   Layer, nn::LSTM, nn::GRU) {
  Layer layer(3, 5, deep);
  const Tensor x = randn({20, 51, 3}), lengths = randint(1, 52, {20});
  const auto of_rows = [&](int64_t first, int64_t end) {
    return one_pass(layer, slice(x, 0, first, end), {.lengths = slice(lengths, 0, first, end)});
  };
  const std::vector<Tensor> whole = of_rows(0, 20), one = of_rows(0, 10), other = of_rows(10, 20);
  CHECK(largest_difference(whole[0], cat({one[0], other[0]})) < 1e-5);
  for (size_t i = 2; i < whole.size(); ++i)
    CHECK((norm(whole[i] - one[i] - other[i]) / norm(whole[i])).item() < 1e-5);
}

TEST_CASE("a sequence in two parts gives what it does whole") {
  nn::LSTM layer(3, 5, {.num_layers = 2});
  const Tensor x = randn({6, 2, 3});
  const LstmOutput first = layer(slice(x, 0, 0, 4));
  const LstmOutput second = layer(slice(x, 0, 4, 6), nn::RecurrentInputs{first.hidden, first.cell});
  CHECK(largest_difference(cat({first.output, second.output}), layer(x).output) < 1e-6);
}

TEST_CASE("recurrent dropout falls between layers, and only in training") {
  nn::GRU single(3, 5, {.dropout = 0.5}), stacked(3, 5, {.num_layers = 2, .dropout = 0.5});
  const Tensor x = randn({6, 2, 3});
  CHECK(identical(single(x).output, single(x).output));
  CHECK_FALSE(identical(stacked(x).output, stacked(x).output));
  stacked.eval();
  CHECK(identical(stacked(x).output, stacked(x).output));
}

TEST_CASE_TEMPLATE("a recipe rounds every recurrent product, and the recurrent weight once", Layer, nn::LSTM,
                   nn::GRU) {
  struct Sites final : Observer {
    void after_rounding(const RoundingEvent& event) override { ++counts[event.site]; }
    std::map<Site, int> counts;
  };
  constexpr int steps = 6;
  Layer layer(16, 16);
  const Tensor x = randn({steps, 4, 16});
  const std::vector<Tensor> wide = one_pass(layer, x);
  Sites sites;
  const ObserverGuard observing(sites);
  const amp::Autocast autocast(amp::Policy::named("fp8"));
  const std::vector<Tensor> narrow = one_pass(layer, x);
  CHECK(sites.counts[Site::forward_input] == steps + 1);
  CHECK(sites.counts[Site::forward_weight] == 2);
  CHECK(sites.counts[Site::input_gradient_grad] == steps);
  CHECK(sites.counts[Site::weight_gradient_grad] == 2);
  for (size_t i = 0; i < wide.size(); ++i) {
    const float error = (norm(narrow[i] - wide[i]) / norm(wide[i])).item();
    CHECK((error > 0.002 && error < 0.15));
  }
}

TEST_CASE("an exported LSTM is ONNX's own, over any number of steps") {
  const TemporaryFolder folder;
  nn::LSTM layer(3, 5, deep);
  nn::export_onnx(
      layer, {{"x", ones({2, 4, 3}), {{0, "batch"}, {1, "time"}}}},
      [&](const std::vector<Tensor>& t) { return std::vector{layer(t[0]).output}; },
      folder.path() / "lstm.onnx");
  const OnnxFile file = read_onnx(folder.path() / "lstm.onnx");
  CHECK(file.ops.count("LSTM") == 4);
  CHECK(join(file.signature) == "x[batch, time, 3], output[batch, time, 10]");
}
