// Shows optimizers.py what the optimisers and schedules do.
//
//   optimizer_probe FOLDER   reads inputs.safetensors; writes each case's results to result.safetensors

#include <iostream>

#include <mantissa/mantissa.h>

using namespace mantissa;

namespace {

using Parameters = std::vector<Parameter>;
using MakeOptimizer = std::function<std::unique_ptr<train::Optimizer>(const Parameters&)>;

/// Weights of each rank, whose gradient in step t is the weight minus its t-th target.
struct Weights : nn::Module<Weights> {
  explicit Weights(const TensorMap& inputs) {
    for (const auto& [name, values] : inputs) {
      if (!name.starts_with("start.")) continue;
      add_parameter(name.substr(6), values);
      targets.push_back(inputs.at("targets." + name.substr(6)));
    }
  }

  Tensor forward(int64_t step) const {
    Tensor loss = zeros({});
    auto target = targets.begin();
    for (const Parameter& weight : parameters())
      loss = loss + sum(pow(weight - select(*target++, 0, step), 2)) / 2;
    return loss;
  }

  std::vector<Tensor> targets;
};

template <class Optimizer, class Options>
MakeOptimizer with(const Options& options) {
  return [=](const Parameters& parameters) { return std::make_unique<Optimizer>(parameters, options); };
}

std::map<std::string, MakeOptimizer> optimizer_cases(int64_t steps) {
  using namespace train;
  return {
      {"Adam", with<Adam>(AdamOptions{})},
      {"Adam, decay", with<Adam>(AdamOptions{.lr = 0.01, .beta1 = 0.8, .eps = 1e-3, .weight_decay = 0.1})},
      {"Adam, amsgrad", with<Adam>(AdamOptions{.lr = 0.01, .weight_decay = 0.1, .amsgrad = true})},
      {"Adam, one-cycle", with<Adam>(AdamOptions{.lr = 0.01, .schedule = Schedule::one_cycle(steps)})},
      {"RMSprop", with<RmsProp>(RmsPropOptions{})},
      {"RMSprop, centered",
       with<RmsProp>(RmsPropOptions{.alpha = 0.9, .weight_decay = 0.1, .momentum = 0.5, .centered = true})},
      {"Lion", with<Lion>(LionOptions{})},
      {"Lion, decay", with<Lion>(LionOptions{.lr = 0.01, .beta1 = 0.95, .beta2 = 0.98, .weight_decay = 0.5})},
      {"Adafactor", with<Adafactor>(AdafactorOptions{})},
      {"Adafactor, decay",
       with<Adafactor>(AdafactorOptions{
           .lr = 0.1, .beta2_decay = -0.5, .eps1 = 0.5, .eps2 = 0.3, .d = 1.05, .weight_decay = 0.1})}};
}

void add_trained_weights(TensorMap& result, const TensorMap& inputs, int64_t steps) {
  for (const auto& [name, make] : optimizer_cases(steps)) {
    Weights weights(inputs);
    const auto optimizer = make(weights.parameters());
    train::Trainer trainer(weights, *optimizer, amp::Policy::fp32(),
                           {.loss_scaling = amp::LossScaling::fixed(1024), .max_grad_norm = 25});
    train::MovingAverage average(weights, *optimizer, {.decay = 0.99});
    for (int64_t step = 0; step < steps; ++step) {
      trainer.step([&] { return weights(step); });
      average.update();
    }
    add_prefixed(result, name, weights.state_dict());
    add_prefixed(result, name + ".average", average.state_dict());
  }
}

Tensor plateau_rates(const Tensor& metrics, const train::PlateauOptions& options) {
  train::Sgd sgd(Parameters{Parameter(zeros({}))}, {.lr = 1});
  train::ReduceLrOnPlateau plateau(sgd, options);
  std::vector<float> rates;
  for (const float metric : metrics.to_vector()) {
    rates.push_back(static_cast<float>(sgd.lr()));
    plateau.step(metric);
  }
  return Tensor::from(rates);
}

void add_rates(TensorMap& result, const Tensor& metrics) {
  using train::Schedule;
  using Plateau = train::PlateauOptions;
  const int64_t steps = metrics.numel();
  const auto rates = [&](const Schedule& schedule) {
    return slice(Tensor::from(schedule.factors()), 0, 0, steps);
  };
  result["step"] = rates(Schedule::step(steps, 70));
  result["one-cycle"] = rates(Schedule::one_cycle(steps));
  result["one-cycle, three phases"] =
      rates(Schedule::one_cycle(steps, {0.123, train::OneCycleOptions::Anneal::linear, /*div_factor=*/10,
                                        /*final_div_factor=*/50, true}));
  result["plateau"] = plateau_rates(metrics, {});
  result["plateau, max"] = plateau_rates(-metrics, {.mode = Plateau::Mode::max,
                                                    .factor = 0.7,
                                                    .patience = 3,
                                                    .threshold = 0.02,
                                                    .threshold_mode = Plateau::ThresholdMode::abs,
                                                    .cooldown = 4,
                                                    .min_lr = 1e-4});
}

}  // namespace

int main(int argc, char** argv) try {
  const std::filesystem::path folder = std::vector<std::string>(argv, argv + argc).at(1);
  const TensorMap inputs = nn::load_safetensors(folder / "inputs.safetensors").tensors;
  TensorMap result;
  add_trained_weights(result, inputs, inputs.at("metrics").numel());
  add_rates(result, inputs.at("metrics"));
  nn::save_safetensors(folder / "result.safetensors", {result});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
