// Shows ops.py and examples.py what the library computes.
//
//   op_probe ops FOLDER                  runs each NAME.safetensors, and writes NAME.result.safetensors
//   op_probe unet|lstm FOLDER PRECISION  trains model.safetensors on batches.safetensors, and prints each
//   loss

#include <iostream>

#include "examples/lstm.h"
#include "examples/unet.h"

using namespace mantissa;
namespace fs = std::filesystem;

namespace {

using T = const std::vector<Tensor>&;
using Run = std::function<Tensor(T)>;

// clang-format off
const std::map<std::string, Run> functions{
    {"sin", [](T t) { return sin(t[0] * 1000); }},
    {"cos", [](T t) { return cos(t[0] * 1000); }},
    {"erf", [](T t) { return erf(t[0]); }},
    {"rsqrt", [](T t) { return rsqrt(abs(t[0])); }},
    {"log1p", [](T t) { return log1p(abs(t[0])); }},
    {"expm1", [](T t) { return expm1(t[0]); }},
    {"floor", [](T t) { return floor(t[0]); }},
    {"ceil", [](T t) { return ceil(t[0]); }},
    {"round", [](T t) { return round(t[0]); }},
    {"sign", [](T t) { return sign(t[0]); }},
    {"remainder", [](T t) { return remainder(t[0], t[1]); }},
    {"silu", [](T t) { return silu(t[0]); }},
    {"leaky_relu", [](T t) { return leaky_relu(t[0]); }},
    {"elu", [](T t) { return elu(t[0]); }},
    {"softplus", [](T t) { return softplus(t[0] * 10); }},
    {"glu", [](T t) { return glu(t[0]); }},
    {"gelu_tanh", [](T t) { return gelu_tanh(t[0]); }},
    {"index_select", [](T t) { return index_select(t[0], 1, t[1]); }},
    {"scatter", [](T t) { return scatter(t[0], 1, t[1], t[2]); }},
    {"masked_fill", [](T t) { return masked_fill(t[0], t[1] > 0, -3); }},
    {"one_hot", [](T t) { return one_hot(t[0]); }},
    {"topk", [](T t) { const auto [values, indices] = topk(t[0], 3); return values * indices; }},
    {"argsort", [](T t) { return argsort(t[0]); }},
    {"cumsum", [](T t) { return cumsum(t[0], 1); }},
    {"logsumexp", [](T t) { return logsumexp(t[0], 1); }},
    {"prod", [](T t) { return prod(t[0], 1); }},
    {"any", [](T t) { return any(t[0] > 1, 1); }},
    {"all", [](T t) { return all(t[0] > -1, 1); }},
    {"pad", [](T t) { return pad(t[0], {2, -1, 0, 3}, {.value = 5}); }},
    {"pad_reflect", [](T t) { return pad(t[0], {2, -1, 1, 3}, {PadMode::reflect}); }},
    {"pad_replicate", [](T t) { return pad(t[0], {2, -1, 1, 3}, {PadMode::replicate}); }},
    {"pad_circular", [](T t) { return pad(t[0], {2, -1, 1, 3}, {PadMode::circular}); }},
    {"flip", [](T t) { return flip(t[0], {1, 3}); }},
    {"roll", [](T t) { return roll(roll(t[0], {2, -9}, {1, 3}), 5); }},
    {"repeat", [](T t) { return repeat(t[0], {2, 1, 3}); }},
    {"repeat_interleave", [](T t) { return repeat_interleave(repeat_interleave(t[0], t[1], 1), 2, 0); }},
    {"tril", [](T t) { return tril(t[0], -1); }},
    {"triu", [](T t) { return triu(t[0]); }},
    {"chunk", [](T t) { return chunk(t[0], 4, 1).back(); }},
    {"einsum", [](T t) { return einsum("...ij,kj,k->...ki", t); }},
    {"linspace", [](T t) { return t[0] * linspace(-2, 5, 14); }},
    {"eye", [](T t) { return t[0] * eye(6, 14); }},
    {"binary_cross_entropy_with_logits", [](T t) { return binary_cross_entropy_with_logits(t[0] * 9, sigmoid(t[1]), {.pos_weight = abs(t[2].detach())}); }},
    {"l1_loss", [](T t) { return l1_loss(t[0], t[1]); }},
    {"huber_loss", [](T t) { return huber_loss(t[0], t[1]); }},
    {"kl_div", [](T t) { return kl_div(t[0], softmax(t[1], 1), {Reduction::batchmean}); }},
    {"cross_entropy", [](T t) { return cross_entropy(t[0], softmax(t[1], 1), {.weight = abs(t[2].detach()), .label_smoothing = 0.1}); }},
    {"nearest", [](T t) { return interpolate(t[0], {.scale_factor = 1.7}); }},
    {"nearest_size", [](T t) { return interpolate(t[0], {.size = {{25, 4}}}); }},
    {"bilinear", [](T t) { return interpolate(t[0], {.scale_factor = {{2, 0.6}}, .mode = Interpolation::bilinear}); }},
    {"bilinear_corners", [](T t) { return interpolate(t[0], {.size = 13, .mode = Interpolation::bilinear, .align_corners = true}); }},
    {"adaptive_avg_pool2d", [](T t) { return adaptive_avg_pool2d(t[0], {3, 4}); }},
    {"adaptive_max_pool2d", [](T t) { return adaptive_max_pool2d(t[0], {3, 4}); }},
};
// clang-format on

struct Case {
  Run run;
  std::shared_ptr<nn::ModuleBase> layer;
};

template <class Layer, class... Arguments>
Case layer_case(Arguments... arguments) {
  const auto layer = std::make_shared<Layer>(arguments...);
  return {[layer](T t) { return (*layer)(t[0]); }, layer};
}

/// The inputs after the sequence are its lengths and the first state.
template <class Layer>
Case recurrent_case(const nn::RecurrentLayerOptions& options) {
  const auto layer = std::make_shared<Layer>(7, 20, options);
  const auto run = [layer](T t) {
    const auto given = [&](size_t i) { return i < t.size() ? t[i] : Tensor(); };
    const auto result = (*layer)(t[0], nn::RecurrentInputs{given(2), given(3), given(1)});
    std::vector parts{flatten(result.output), flatten(result.hidden)};
    if constexpr (std::is_same_v<Layer, nn::LSTM>) parts.push_back(flatten(result.cell));
    return cat(parts);
  };
  return {run, layer};
}

std::map<std::string, Case> all_cases() {
  const nn::RecurrentLayerOptions deep{.num_layers = 2, .batch_first = true, .bidirectional = true};
  std::map<std::string, Case> cases{
      {"RMSNorm", layer_case<nn::RMSNorm>(14)},
      {"GroupNorm", layer_case<nn::GroupNorm>(2, 6)},
      {"Conv1d", layer_case<nn::Conv1d>(
                     6, 8, 3, nn::Conv1d::Options{.stride = 2, .padding = 2, .dilation = 2, .groups = 2})},
      {"ConvTranspose2d", layer_case<nn::ConvTranspose2d>(6, 4, 3, nn::ConvTranspose2d::Options{2, 1, 1, 2})},
      {"LSTM", recurrent_case<nn::LSTM>({.bias = false})},
      {"GRU", recurrent_case<nn::GRU>({})},
      {"LSTM_packed", recurrent_case<nn::LSTM>(deep)},
      {"GRU_packed", recurrent_case<nn::GRU>(deep)}};
  for (const auto& [name, run] : functions) cases[name] = {run};
  return cases;
}

/// The file has the inputs as "0", "1" and so on, the output's gradient, and a layer's parameters.
void run_case(const Case& c, const fs::path& stem) {
  TensorMap given = nn::load_safetensors(concat(stem, ".safetensors")).tensors, result;
  const Tensor cotangent = given.extract("cotangent").mapped();
  std::vector<nn::NamedParameter> leaves;
  std::vector<Tensor> inputs;
  while (const auto entry = given.extract(std::to_string(inputs.size()))) {
    if (is_floating(entry.mapped().dtype())) leaves.push_back({entry.key(), Parameter(entry.mapped())});
    inputs.push_back(is_floating(entry.mapped().dtype()) ? leaves.back().parameter : entry.mapped());
  }
  if (c.layer) {
    c.layer->load_state_dict(given);
    for (const nn::NamedParameter& own : c.layer->named_parameters()) leaves.push_back(own);
  }
  Tape tape;
  const Tensor& output = result["output"] = c.run(inputs);
  if (is_floating(output.dtype())) tape.backward(output, cotangent);
  for (const auto& [name, leaf] : leaves) {
    if (leaf.grad().defined()) result[name] = leaf.grad();
  }
  nn::save_safetensors(concat(stem, ".result.safetensors"), {result});
}

template <class Net>
void print_losses(const fs::path& folder, const std::string& precision,
                  const std::function<Tensor(const Tensor&, const Tensor&)>& loss) {
  Net net;
  nn::load_weights(net, folder / "model.safetensors");
  const TensorMap batches = nn::load_safetensors(folder / "batches.safetensors").tensors;
  train::AdamW adamw(net.parameters(), {.lr = 0.002});
  train::Trainer trainer(net, adamw, amp::Policy::named(precision), {.retry_overflow = true});
  for (int64_t step = 0; step < batches.at("inputs").size(0); ++step) {
    const auto own = [&](const char* name) { return select(batches.at(name), 0, step); };
    std::cout << trainer.step([&] { return loss(net(own("inputs")), own("targets")); }).loss() << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const fs::path folder = words.at(1);
  if (words[0] == "ops") {
    for (const auto& [name, c] : all_cases()) run_case(c, folder / name);
  } else if (words[0] == "unet") {
    print_losses<example::UNet>(folder, words.at(2), [](const Tensor& x, const Tensor& y) {
      return binary_cross_entropy_with_logits(x, y);
    });
  } else {
    print_losses<example::Forecaster>(folder, words.at(2),
                                      [](const Tensor& x, const Tensor& y) { return mse_loss(x, y); });
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
