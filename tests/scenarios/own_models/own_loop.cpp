#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

namespace {

struct Normed : nn::Module<Normed> {
  Normed() { set_device(device()); }
  Tensor forward(const Tensor& x) {
    seen = seen + 1;
    return mean(pow(norm(fc(x)), 2));
  }

  nn::Linear& fc = add<nn::Linear>("fc", 2, 2);
  nn::BatchNorm& norm = add<nn::BatchNorm>("norm", 2);
  Tensor& seen = add_buffer("seen", zeros({}));
};

/// The generator's loss gives the critic's weight a gradient of -1, and the critic's own loss gives it 3.
struct TinyGan {
  void pass(const std::function<Tensor()>& loss) {
    Tape tape;
    tape.backward(loss());
  }
  void generator_pass() {
    pass([&] { return -generator(1) * critic(1); });
  }
  void critic_pass() {
    pass([&] { return critic(3); });
  }

  OneWeight generator{1}, critic{2};
  train::Sgd for_generator{generator.parameters(), {.lr = 0}}, for_critic{critic.parameters(), {.lr = 0.125}};
};

}  // namespace

TEST_CASE("a loop's skipped step undoes the buffers of all its passes, and a counted one keeps them") {
  Normed net;
  const Tensor running_mean = here(zeros({2})), running_var = here(ones({2}));
  train::Sgd sgd(net.parameters());
  amp::LossScaler scaler({}, device());
  const auto step = [&](float last_factor) {
    for (const float factor : {1.0F, 1.0F, last_factor}) {
      Tape tape;
      const Tensor x = batch_norm(here(randn({4, 2})), running_mean, running_var, {}, {}, {.training = true});
      scaler.backward(tape, net(x) * factor);
    }
    return sgd.step(scaler);
  };
  const auto state = [&] {
    TensorMap all = net.state_dict();
    all["functional"] = running_mean;
    return snapshot(all);
  };
  REQUIRE_FALSE(step(1).skipped());
  CHECK(net.seen.item() == 3);
  const TensorMap before = state();
  REQUIRE(step(INFINITY).skipped());
  CHECK(differing(before, state()) == "");
}

TEST_CASE("a gradient that is edited by hand, or an exception, still undoes the buffers") {
  Normed net;
  train::Sgd sgd(net.parameters());
  const TensorMap before = snapshot(net.state_dict());
  const auto backward = [&](const std::function<void()>& before_backward) {
    Tape tape;
    const Tensor loss = net(here(randn({4, 2})));
    before_backward();
    tape.backward(loss);
  };
  check_error([&] { backward([] { throw Error("no targets"); }); }, "no targets");
  CHECK(differing(before, net.state_dict()) == "");
  backward([] {});
  for (Parameter& parameter : net.parameters()) parameter.set_grad(parameter.grad() * NAN);
  CHECK(sgd.step().skipped());
  CHECK(differing(before, net.state_dict()) == "");
}

TEST_CASE("passes take no more memory as they go on, whichever optimisers step on them") {
  for (const int optimizers : {0, 1, 2}) {
    Normed net;
    OneWeight other(1);
    std::optional<train::Sgd> idle, busy;
    if (optimizers > 0) idle.emplace(net.parameters());
    if (optimizers > 1) busy.emplace(other.parameters());
    std::vector<int64_t> live_bytes;
    for (int pass = 0; pass < 20; ++pass) {
      const Parameter input(here(ones({4, 2})));
      Tape tape;
      tape.backward(net(input) * other(1));
      if (busy) busy->step();
      live_bytes.push_back(memory_stats(device()).live_bytes);
    }
    CHECK(live_bytes.back() == live_bytes[4]);
  }
}

TEST_CASE("a step moves delayed scaling's history on once, whether or not the loop calls end_step()") {
  std::vector<TensorMap> states;
  for (const bool calls : {false, true}) {
    OneWeight net(1);
    train::Sgd sgd(net.parameters(), {.lr = 0.125});
    const amp::ResolvedPolicy policy(Policy::named("fp8-delayed"));
    for (const float x : {1.0F, 2.0F, 0.5F}) {
      Tape tape;
      const amp::Autocast autocast(policy);
      tape.backward(net(x));
      const train::StepResult step = sgd.step();
      if (calls) policy.rounding_state()->end_step(step.counted());
    }
    states.push_back(policy.rounding_state()->state());
  }
  CHECK(slice(states[0].at("amax.linear0.0"), 0, 0, 6).to_vector() == Floats{2, 0, 0.5, 2, 1, 0});
  CHECK(differing(states[0], states[1]) == "");
}

TEST_CASE("what a generator's pass leaves on its critic never joins the critic's step unasked") {
  TinyGan gan;
  gan.generator_pass();
  gan.for_generator.step();
  SUBCASE("without a word") {
    gan.critic_pass();
    check_error([&] { gan.for_critic.step(); }, "zero_grad()");
    CHECK(gan.critic.w.item() == 2);
  }
  SUBCASE("dropped") {
    gan.for_critic.zero_grad();
    gan.critic_pass();
    gan.for_critic.step();
    CHECK(gan.critic.w.item() == 1.625);
  }
  SUBCASE("kept") {
    gan.critic_pass();
    gan.for_critic.keep_grad();
    gan.for_critic.step();
    CHECK(gan.critic.w.item() == 1.75);
  }
  SUBCASE("by a trainer") {
    train::Trainer(gan.critic, gan.for_critic).step([&] { return gan.critic(3); });
    CHECK(gan.critic.w.item() == 1.625);
  }
}

TEST_CASE("a leftover gradient is an error in other orders too") {
  TinyGan gan;
  SUBCASE("between two of the critic's own passes") {
    gan.critic_pass();
    gan.generator_pass();
    gan.for_generator.step();
    gan.critic_pass();
    check_error([&] { gan.for_critic.step(); }, "zero_grad()");
  }
  SUBCASE("on a parameter that the optimiser's own pass does not reach") {
    OneWeight other(1);
    train::Sgd for_both({gan.critic.w, other.w});
    gan.generator_pass();
    gan.for_generator.step();
    gan.pass([&] { return other(1); });
    check_error([&] { for_both.step(); }, "zero_grad()");
  }
}

TEST_CASE("two optimisers may step in turn on one pass") {
  TinyGan gan;
  for (int step = 0; step < 2; ++step) {
    gan.generator_pass();
    gan.for_generator.step();
    gan.for_critic.step();
  }
  CHECK(gan.critic.w.item() == 2.25);
}

TEST_CASE("an optimiser that steps less often, and a parameter without one, accumulate every pass") {
  TinyGan gan;
  OneWeight gate(1);
  for (int step = 0; step < 4; ++step) {
    gan.pass([&] { return -gan.generator(1) * gan.critic(1) * gate(1); });
    gan.for_generator.step();
  }
  gan.for_critic.step();
  CHECK(gan.critic.w.item() == 2.5);
  CHECK(gate.w.grad().item() == -8);
}

TEST_CASE("a skipped step does not undo what was loaded after an earlier pass") {
  for (const bool training : {true, false}) {
    Normed net, other;
    other(here(randn({4, 2})));
    train::Sgd sgd(net.parameters());
    const auto pass = [&](float factor) {
      Tape tape;
      tape.backward(net(here(randn({4, 2}))) * factor);
    };
    pass(1);
    net.load_state_dict(other.state_dict());
    net.train(training);
    pass(INFINITY);
    REQUIRE(sgd.step().skipped());
    CHECK(differing(other.state_dict(), net.state_dict()) == "");
  }
}

TEST_CASE("measuring or retrying a step adds nothing to the gradients of other models") {
  for (const bool retries : {false, true}) {
    TinyGan gan;
    gan.critic_pass();
    train::Trainer trainer(gan.generator, gan.for_generator, retries ? Policy::fp16() : Policy::bf16(),
                           {.retry_overflow = retries});
    if (!retries) trainer.measure_next_step();
    const train::StepResult step = trainer.step([&] { return -gan.generator(1) * gan.critic(1); });
    CHECK((step.loss_scale() == 0x1p14) == retries);
    CHECK(gan.critic.w.grad().item() == 2);
  }
}

TEST_CASE("a true gradient that the update cannot hold skips the step") {
  OneWeight net(1);
  train::Sgd sgd(net.parameters());
  amp::LossScaler tiny(amp::LossScaling::fixed(0x1p-64), device());
  Tape tape;
  tiny.backward(tape, (net(1) - 1) * 0x1p65 * 0x1p65);
  CHECK(sgd.step(tiny).skipped());

  train::AdamW adamw(net.parameters());
  net.w.set_grad(one_by_one(0x1p70));
  CHECK(adamw.step().skipped());
  CHECK(net.w.item() == 1);
  net.w.set_grad(one_by_one(0x1p70));
  CHECK_FALSE(adamw.step({.max_grad_norm = 1}).skipped());
}
