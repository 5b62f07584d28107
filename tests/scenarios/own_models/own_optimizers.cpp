#include "support/session.h"

#include "mantissa/ops/elementwise.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

namespace {

struct PlainAdamW : train::UpdateRule {
  std::string describe() const override { return "plain adamw"; }

  TensorMap initial_state(const Tensor& weight) const override {
    const Tensor zero = zeros_like(weight);
    return {{"exp_avg", zero}, {"exp_avg_sq", zero}, {"step", zeros({}, {DType::i64})}};
  }

  Tensor update(const Tensor& weight, const Tensor& gradient, TensorMap& state,
                const train::UpdateSettings& settings) const override {
    const double beta1 = settings.momentum, beta2 = 0.99;
    const Tensor step = state["step"] = state["step"] + 1;
    const Tensor average = state["exp_avg"] = beta1 * state["exp_avg"] + (1 - beta1) * gradient;
    const Tensor squares = state["exp_avg_sq"] =
        beta2 * state["exp_avg_sq"] + (1 - beta2) * gradient * gradient;
    const Tensor direction =
        average / (1 - pow(beta1, step)) / (sqrt(squares / (1 - pow(beta2, step))) + 1e-3);
    return settings.lr * (direction + settings.weight_decay * weight);
  }
};

struct OwnSession {
  explicit OwnSession(const Policy& policy,
                      std::shared_ptr<train::UpdateRule> rule = std::make_shared<PlainAdamW>())
      : optimizer(
            net.parameters(), std::move(rule),
            {.lr = 0.01, .momentum = 0.9, .weight_decay = 0.1, .schedule = train::Schedule::cosine(20, 2)}),
        trainer(net, optimizer, policy, {.max_grad_norm = 0.1}) {}

  void train(int steps) {
    for (int i = 0; i < steps; ++i) trainer.step([&] { return net.random_loss(); });
  }

  SmallNet net;
  train::Optimizer optimizer;
  train::Trainer trainer;
};

struct FaultyRule : PlainAdamW {
  explicit FaultyRule(std::function<Tensor(const Tensor&, TensorMap&)> given) : fault(std::move(given)) {}

  /// Only the head's bias meets the fault, after the other parameters have had their turn.
  Tensor update(const Tensor& weight, const Tensor& gradient, TensorMap& state,
                const train::UpdateSettings& settings) const override {
    return weight.numel() == 3 ? fault(weight, state) : PlainAdamW::update(weight, gradient, state, settings);
  }

  std::function<Tensor(const Tensor&, TensorMap&)> fault;
};

}  // namespace

TEST_CASE("an optimiser of one's own gets true, clipped gradients and its schedule") {
  manual_seed(0);
  SmallNet net;
  train::AdamW adamw(net.parameters(), {.lr = 0.01,
                                        .beta2 = 0.99,
                                        .eps = 1e-3,
                                        .weight_decay = 0.1,
                                        .schedule = train::Schedule::cosine(20, 2)});
  train::Trainer trainer(net, adamw, Policy::fp32(), {.max_grad_norm = 0.1});
  for (int step = 0; step < 8; ++step) trainer.step([&] { return net.random_loss(); });

  manual_seed(0);
  OwnSession own(Policy::fp32());
  train::Trainer scaled(own.net, own.optimizer, Policy::fp32(),
                        {.loss_scaling = amp::LossScaling::fixed(1024), .max_grad_norm = 0.1});
  for (int step = 0; step < 8; ++step) scaled.step([&] { return own.net.random_loss(); });
  for (const auto& [name, expected] : net.state_dict())
    CHECK(largest_difference(own.net.state_dict().at(name), expected) < 2e-6);
}

TEST_CASE("an optimiser of one's own skips a step whole, and resumes bit for bit") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "checkpoint.safetensors";
  for (const Policy& policy : every_level()) {
    INFO(policy.precision());
    OwnSession unbroken(policy);
    unbroken.train(4);
    REQUIRE(unbroken.optimizer.updates() > 0);
    const TensorMap weights = snapshot(unbroken.net.state_dict()),
                    state = snapshot(unbroken.optimizer.state(unbroken.net));
    CHECK(unbroken.trainer.step([&] { return unbroken.net.random_loss() * NAN; }).skipped());
    CHECK(differing(weights, unbroken.net.state_dict()) +
              differing(state, unbroken.optimizer.state(unbroken.net)) ==
          "");
    train::save_checkpoint(path, unbroken.trainer);
    unbroken.train(4);

    OwnSession resumed(policy);
    train::load_checkpoint(path, resumed.trainer);
    resumed.train(4);
    CHECK(differing(unbroken.trainer.state(), resumed.trainer.state()) == "");
    CHECK(differing(weights, resumed.net.state_dict()) != "");
  }
}

TEST_CASE("a rule that fails takes no part of its step") {
  const auto refuses = [](const std::string& message,
                          const std::function<Tensor(const Tensor&, TensorMap&)>& fault) {
    OwnSession session(Policy::fp32(), std::make_shared<FaultyRule>(fault));
    const TensorMap before = snapshot(session.trainer.state());
    check_error([&] { session.train(1); }, message);
    CHECK(differing(before, session.trainer.state()) == "");
  };
  refuses("its own reason", [](const Tensor&, TensorMap&) -> Tensor { throw Error("its own reason"); });
  refuses("plain adamw: the update must have the shape [3]",
          [](const Tensor& weight, TensorMap&) { return sum(weight); });
  refuses("must keep the entries",
          [](const Tensor& weight, TensorMap& state) { return state["new"] = weight; });
  refuses("wrote into the weight or its state", [](const Tensor& weight, TensorMap& state) {
    ops::copy(zeros({3}), state["exp_avg"]);
    return weight;
  });
}

TEST_CASE("an update that is not finite never reaches the weights") {
  OwnSession session(Policy::fp32(), std::make_shared<FaultyRule>(
                                         [](const Tensor& weight, TensorMap&) { return weight * NAN; }));
  const TensorMap weights = snapshot(session.net.state_dict()),
                  state = snapshot(session.optimizer.state(session.net));
  if (device() == Device::cpu) {
    check_error([&] { session.train(1); }, "plain adamw: update() gave NaN or an infinity");
  } else {
    CHECK(session.trainer.step([&] { return session.net.random_loss(); }).skipped());
  }
  CHECK(differing(weights, session.net.state_dict()) +
            differing(state, session.optimizer.state(session.net)) ==
        "");
}

TEST_CASE("a rule may keep the weight or shift its state along, and joins a Combined") {
  struct Remembering final : train::UpdateRule {
    std::string describe() const override { return "remembering"; }
    TensorMap initial_state(const Tensor& weight) const override {
      return {{"last", weight}, {"older", weight}};
    }
    Tensor update(const Tensor& weight, const Tensor& gradient, TensorMap& state,
                  const train::UpdateSettings& /*settings*/) const override {
      state["older"] = std::exchange(state["last"], weight);
      return gradient;
    }
  };
  OneWeight net(10), other(10);
  net.set_device(device());
  const train::Optimizer own(net.parameters(), std::make_shared<Remembering>());
  const train::Sgd sgd(other.parameters(), {.lr = 2});
  train::Combined both({&own, &sgd});
  train::Trainer trainer(net, both);
  for (int step = 0; step < 3; ++step) trainer.step([&] { return net(1) + other(1); });
  const TensorMap state = both.state(net);
  CHECK(cat({other.w, net.w, state.at("w.last"), state.at("w.older")}).to_vector() == Floats{4, 7, 8, 9});
}
