#include "support/session.h"

#include "mantissa/ops/elementwise.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

namespace {

/// Has all that a second run could get wrong: random numbers, statistics, and buffers that it reads and
/// changes.
struct RestlessBlock : nn::Module<RestlessBlock> {
  nn::Conv2d& conv = add<nn::Conv2d>("conv", 4, 4, 3, nn::Conv2d::Options{.padding = 1});
  nn::BatchNorm& statistics = add<nn::BatchNorm>("statistics", 4);
  nn::Attention& mix = add<nn::Attention>("mix", 16, 2);
  Tensor& replaced = add_buffer("replaced", zeros({}));
  Tensor& overwritten = add_buffer("overwritten", ones({}));

  Tensor forward(const Tensor& x) {
    const Tensor images =
        dropout(gelu(statistics(conv(x)) + overwritten + unsqueeze(overwritten, 0)), 0.25) - replaced;
    replaced = mean(images).detach();
    ops::copy(overwritten.detach() / 2, overwritten);
    const Tensor tokens = flatten(images + here(randn({4, 4})), 2);
    return x + reshape(mix(tokens) + attention(tokens, tokens, tokens, {.causal = true, .dropout = 0.5}),
                       x.shape());
  }
};

enum class Checkpoints : uint8_t { none, each_block, nested };

struct RestlessNet : nn::Module<RestlessNet> {
  RestlessNet() { set_device(device()); }

  RestlessBlock& first = add<RestlessBlock>("first");
  RestlessBlock& shared = add<RestlessBlock>("shared");

  Tensor forward(const Tensor& images, Checkpoints checkpoints) {
    const auto all = [&] {
      Tensor x = images;
      for (RestlessBlock* block : {&first, &shared, &shared})
        x = checkpoints == Checkpoints::none ? (*block)(x) : checkpoint(*block, x);
      return x;
    };
    return checkpoints == Checkpoints::nested ? checkpoint(all) : all();
  }
};

TensorMap trained_state(const Policy& policy, Checkpoints checkpoints, bool has_penalty) {
  manual_seed(0);
  RestlessNet net;
  train::AdamW adamw(net.parameters(), {.lr = 0.01});
  train::Trainer trainer(net, adamw, policy, {.loss_scaling = amp::LossScaling::fixed(16)});
  for (int step = 0; step < 3; ++step) {
    trainer.step([&] {
      const Tensor images = watch(here(randn({2, 4, 4, 4})));
      const Tensor loss = mean(pow(net(images, checkpoints), 2));
      return has_penalty ? loss + norm(grad(loss, images)) : loss;
    });
  }
  REQUIRE(adamw.updates() == 3);
  TensorMap state = snapshot(trainer.state());
  state["next draws"] = dropout(randn({64}), 0.5);
  return state;
}

}  // namespace

TEST_CASE("checkpointing changes no bit of the weights, the buffers, the histories or the random streams") {
  std::vector<Policy> policies = every_level();
  policies.push_back(Policy::named("mxfp4"));
  for (const Policy& policy : policies) {
    for (const bool has_penalty : {false, true}) {
      INFO(policy.precision(), has_penalty ? " with a penalty" : "");
      const TensorMap plain = trained_state(policy, Checkpoints::none, has_penalty);
      CHECK(differing(plain, trained_state(policy, Checkpoints::each_block, has_penalty)) == "");
      CHECK(differing(plain, trained_state(policy, Checkpoints::nested, has_penalty)) == "");
    }
  }
}

TEST_CASE("a checkpointed function runs once, and may capture what is gone by the backward pass") {
  const Parameter w(here(ones({1000})));
  const int64_t before = memory_stats(device()).live_bytes;
  int calls = 0;
  Tape tape;
  Tensor x = w * 0.5;
  {
    const amp::Autocast autocast(Policy::bf16());
    const Tensor factor = tensor({2});
    for (int block = 0; block < 2; ++block) {
      x = checkpoint([&] {
        ++calls;
        Tensor y = x;
        for (int layer = 0; layer < 10; ++layer) y = relu(y) * factor * w;
        return y;
      });
    }
  }
  CHECK(memory_stats(device()).live_bytes - before < 4 * 4096);
  tape.backward(sum(x));
  CHECK(calls == 2);
  CHECK(identical(w.grad(), full({1000}, 21 * 0x1p19)));
}

TEST_CASE("a checkpoint keeps no input of an op that it need not run again") {
  const Parameter w(here(ones({1000})));
  const int64_t before = memory_stats(device()).live_bytes;
  const Tape tape;
  const Tensor noisy = checkpoint([&] {
    Tensor y = w;
    for (int layer = 0; layer < 10; ++layer) y = y + here(randn({1000}));
    return y;
  });
  CHECK(memory_stats(device()).live_bytes - before < 2 * 4096);
}

TEST_CASE("a checkpointed block refuses an input that has been written to, and changes no gradient") {
  Parameter w(tensor({1, 2}));
  const Tensor shift = tensor({3, 4});
  Tape tape;
  const Tensor loss = checkpoint([&] { return sum(exp(w + shift)); });
  ops::copy(zeros({2}), shift);
  check_error([&] { tape.backward(loss); }, "add: a tensor of shape [2] that backward needs was written to");
  CHECK_FALSE(w.grad().defined());
}

TEST_CASE("hooks see the ops of a checkpointed block once in each pass") {
  SmallNet net;
  int forward = 0, backward = 0;
  const ForwardHook ahead(net.block, [&](const OpEvent&) { ++forward; });
  const BackwardHook back(net.block, [&](const BackwardEvent&) { ++backward; });
  Tape tape;
  tape.backward(checkpoint([&] { return net.random_loss(); }));
  CHECK(forward == 3);
  CHECK(backward == 3);
}
