// Shows tape.py what the tape computes, and how fast.
//
//   tape_probe penalty PRECISION FOLDER   reads inputs.safetensors; writes a gradient penalty's gradients
//   tape_probe lstm LENGTH                prints the seconds of a hand-written LSTM's two passes
//   tape_probe transformer PRECISION      prints seconds and saved bytes, without and with checkpointing

#include <chrono>
#include <cmath>
#include <iostream>

#include <mantissa/mantissa.h>

using namespace mantissa;
namespace fs = std::filesystem;

namespace {

Tensor critic(const Tensor& images, const TensorMap& p) {
  Tensor x = conv2d(images, p.at("stem"), p.at("stem_bias"), {.padding = 1, .activation = Activation::relu});
  x = gelu(batch_norm(max_pool2d(x, 2), {}, {}, p.at("batch_gain"), p.at("batch_bias"), {.training = true}));
  x = tanh(conv2d(x, p.at("grouped"), {}, {.stride = 2, .padding = 1, .groups = 2}));
  const Tensor tokens =
      layer_norm(transpose(flatten(avg_pool2d(x, 2, {.stride = 1}), 2), 1, 2), {16}, p.at("layer_gain"));
  const std::vector<Tensor> qkv = split(linear(tokens, p.at("qkv")), 16, -1);
  const Tensor mixed = tokens + attention(qkv[0], qkv[1], qkv[2], {.causal = true});
  return logsumexp(matmul(mean(sigmoid(mixed) * softmax(mixed, 1), 1), p.at("head")) * 20, 1);
}

void write_penalty_gradients(const amp::Policy& policy, const fs::path& folder) {
  const TensorMap given = nn::load_safetensors(folder / "inputs.safetensors").tensors;
  std::map<std::string, Parameter> parameters;
  TensorMap weights, result;
  for (const auto& [name, values] : given) weights[name] = parameters[name] = Parameter(values);
  amp::LossScaler scaler(amp::LossScaling::fixed(policy.needs_loss_scaling() ? 1024 : 1));
  Tape tape;
  const amp::Autocast autocast(policy);
  const Tensor images = watch(given.at("images"));
  const Tensor slope = grad(sum(critic(images, weights)), images);
  scaler.backward(tape, mean(pow(norm(flatten(slope, 1), 1) - 1, 2)));
  for (const auto& [name, parameter] : parameters) {
    if (parameter.grad().defined()) result[name] = parameter.grad();
  }
  nn::save_safetensors(folder / "result.safetensors", {result});
}

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void time_lstm(int64_t length) {
  constexpr int64_t batch = 32, width = 64;
  nn::Linear from_input(width, 4 * width), from_state(width, 4 * width);
  const Tensor sequence = randn({batch, length, width});
  const auto passes = [&] {
    Tape tape;
    const Tensor projected = from_input(sequence);
    Tensor h = zeros({batch, width}), c = h;
    std::vector<Tensor> outputs;
    for (int64_t t = 0; t < length; ++t) {
      const Tensor gates = select(projected, 1, t) + from_state(h);
      const auto gate = [&](int64_t i) { return slice(gates, 1, i * width, (i + 1) * width); };
      c = sigmoid(gate(1)) * c + sigmoid(gate(0)) * tanh(gate(2));
      outputs.push_back(h = sigmoid(gate(3)) * tanh(c));
    }
    tape.backward(mean(stack(outputs)));
  };
  std::cout << std::min({seconds_of(passes), seconds_of(passes), seconds_of(passes)}) << '\n';
}

struct Block : nn::Module<Block> {
  static constexpr int64_t width = 256;

  nn::LayerNorm& first_norm = add<nn::LayerNorm>("first_norm", width);
  nn::Attention& mix = add<nn::Attention>("mix", width, /*heads=*/4, /*dropout=*/0.1);
  nn::LayerNorm& second_norm = add<nn::LayerNorm>("second_norm", width);
  nn::Linear& up = add<nn::Linear>("up", width, 4 * width);
  nn::Linear& down = add<nn::Linear>("down", 4 * width, width);

  Tensor forward(const Tensor& x) {
    const Tensor mixed = x + dropout(mix(first_norm(x), nn::AttentionInputs{.causal = true}), 0.1);
    return mixed + dropout(down(gelu(up(second_norm(mixed)))), 0.1);
  }
};

void time_transformer(const amp::Policy& policy) {
  nn::ModuleList<Block> blocks(12);
  train::AdamW adamw(blocks.parameters());
  train::Trainer trainer(blocks, adamw, policy);
  const Tensor inputs = randn({8, 128, Block::width});
  std::array<double, 2> least{INFINITY, INFINITY};
  std::array<int64_t, 2> saved{};
  for (int turn = 0; turn < 24; ++turn) {
    const int checkpoints = turn % 2;
    const auto loss = [&] {
      const int64_t before = memory_stats().live_bytes;
      Tensor x = inputs;
      for (Block& block : blocks) x = checkpoints == 1 ? checkpoint(block, x) : block(x);
      saved[checkpoints] = memory_stats().live_bytes - before;
      return mse_loss(x, inputs);
    };
    least[checkpoints] = std::min(least[checkpoints], seconds_of([&] { trainer.step(loss); }));
  }
  std::cout << least[0] << ' ' << least[1] << ' ' << saved[0] << ' ' << saved[1] << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.at(0) == "penalty") write_penalty_gradients(amp::Policy::named(words.at(1)), words.at(2));
  if (words.at(0) == "lstm") time_lstm(std::stoll(words.at(1)));
  if (words.at(0) == "transformer") time_transformer(amp::Policy::named(words.at(1)));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
