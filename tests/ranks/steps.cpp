// Runs under mpirun. Every rank runs every test, and works out by itself what the ranks should reach
// together.

#include <cmath>

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

namespace {

bool is_same_on_all_ranks(const TensorMap& state) {
  bool is_same = true;
  for (const auto& entry : state) {
    INFO(entry.first);
    const std::string checksum = data::Checksum().add(entry.second.detach_to(Device::cpu)).text();
    const bool agrees = train::broadcast(checksum) == checksum;
    CHECK(agrees);
    is_same &= agrees;
  }
  return is_same;
}

Tensor share_of(const Tensor& batch) {
  const auto [begin, end] = own_share(batch.size(0));
  return slice(batch, 0, begin, end);
}

/// Its second layer fills a bucket by itself.
struct Wide : nn::Module<Wide> {
  Wide() { set_device(device()); }
  Tensor forward(const Tensor& x) { return last(tanh(second(tanh(first(x))))); }

  nn::Linear& first = add<nn::Linear>("first", 4, 1024);
  nn::Linear& second = add<nn::Linear>("second", 1024, 1024);
  nn::Linear& last = add<nn::Linear>("last", 1024, 3);
};

/// Checks a step of SGD at a rate of 1 against the gradient of `whole_loss`.
void check_step(nn::ModuleBase& model, const std::function<Tensor()>& whole_loss,
                const std::function<train::StepResult(train::Trainer&)>& step) {
  train::Sgd sgd(model.parameters(), {.lr = 1});
  train::Trainer trainer(model, sgd);
  REQUIRE(ranks().count > 1);
  model.zero_grad();
  float loss = 0;
  {
    Tape tape;
    const Tensor value = whole_loss();
    loss = value.item();
    tape.backward(value);
  }
  std::vector<Tensor> expected;
  for (const Parameter& parameter : model.parameters()) expected.push_back(parameter - parameter.grad());
  CHECK(step(trainer).loss() == doctest::Approx(loss).epsilon(1e-5));
  for (size_t i = 0; i < expected.size(); ++i)
    CHECK(largest_difference(model.parameters()[i], expected[i]) < 2e-6);
  CHECK(is_same_on_all_ranks(trainer.state()));
}

}  // namespace

TEST_CASE("ranks start from the first one's weights and random streams") {
  manual_seed(launched_ranks().index);
  nn::Linear layer(2, 2);
  layer.set_device(device());
  train::Sgd sgd(layer.parameters());
  const train::Trainer trainer(layer, sgd);
  CHECK(is_same_on_all_ranks({{"weight", layer.weight}, {"draw", randn({3})}}));
  const Tensor mask = dropout(ones({64}), 0.5, true);
  CHECK(train::on_any_rank(train::broadcast(to_string(sum(mask * arange(64)))) !=
                           to_string(sum(mask * arange(64)))));
}

TEST_CASE("uneven shares, ignored targets and class weights give the step of the whole batch") {
  for (const int64_t samples : {7, 1}) {
    manual_seed(0);
    Wide net;
    const Tensor x = here(randn({samples, 4})),
                 targets = slice(labels({2, -100, 0, 1, -100, 1, 2}), 0, 0, samples);
    const auto loss = [&](const Tensor& inputs, const Tensor& classes) {
      return cross_entropy(net(inputs), classes, {.weight = tensor({1, 5, 0.25})});
    };
    check_step(
        net, [&] { return loss(x, targets); },
        [&](train::Trainer& trainer) {
          return trainer.step([&] { return loss(share_of(x), share_of(targets)); });
        });
  }
}

TEST_CASE("micro-batches' sizes weigh a rank, however many it has") {
  manual_seed(0);
  nn::Linear layer(4, 2);
  layer.set_device(device());
  const Tensor x = here(randn({7, 4})), own = share_of(x);
  check_step(
      layer, [&] { return mean(tanh(layer(x))); },
      [&](train::Trainer& trainer) {
        return trainer.step(std::vector<int64_t>(own.size(0), 1),
                            [&](int64_t row) { return mean(tanh(layer(slice(own, 0, row, row + 1)))); });
      });
}

TEST_CASE("a rank is weighed by its step, whatever other losses it computes first") {
  manual_seed(0);
  nn::Linear layer(4, 2);
  layer.set_device(device());
  const Tensor x = here(randn({7, 4})), own = share_of(x);
  const auto with_decay = [&](const Tensor& inputs) {
    const Tensor for_the_log = mse_loss(layer(slice(x, 0, 0, 1)), here(zeros({1, 2})));
    const Tensor decay = mse_loss(layer.weight, here(zeros({2, 4})));
    return decay + mean(tanh(layer(inputs)));
  };
  check_step(
      layer, [&] { return with_decay(x); },
      [&](train::Trainer& trainer) { return trainer.step([&] { return with_decay(own); }); });
  const auto by_hand = [&](const Tensor& inputs) { return sum(tanh(layer(inputs))) / inputs.size(0); };
  check_step(
      layer, [&] { return by_hand(x); },
      [&](train::Trainer& trainer) { return trainer.step(own.size(0), [&] { return by_hand(own); }); });
}

TEST_CASE("a loss that is written by hand is weighed by the terms of its mean") {
  manual_seed(0);
  nn::Linear layer(4, 2);
  layer.set_device(device());
  const Tensor x = here(randn({7, 4}));
  const auto loss = [&](const Tensor& inputs) {
    const Tensor unrecorded = mse_loss(x, x);
    const Tensor penalty = mean(layer.weight);
    return penalty + mean(abs(layer(inputs))) + unrecorded;
  };
  check_step(
      layer, [&] { return loss(x); },
      [&](train::Trainer& trainer) { return trainer.step([&] { return loss(share_of(x)); }); });
}

TEST_CASE("a gradient is present if any rank has one, and absent if none has") {
  nn::ModuleList<nn::Linear> heads(3, 1, 1, nn::Linear::Options{.bias = false});
  heads.set_device(device());
  for (nn::Linear& head : heads) head.weight.assign(one_by_one(1));
  train::Sgd sgd(heads.parameters(), {.lr = 0.5, .weight_decay = 1});
  train::Trainer trainer(heads, sgd);
  trainer.step(
      [&] { return sum(heads[ranks().is_first() ? 0 : 1](one_by_one(static_cast<float>(ranks().count)))); });
  CHECK(heads[0].weight.item() == doctest::Approx(0));
  CHECK(heads[1].weight.item() == doctest::Approx(0.5 - 0.5 * (ranks().count - 1)));
  CHECK(heads[2].weight.item() == 1);
}

TEST_CASE("when rank 0 overflows and the others do not, all skip, and all halve the scale") {
  nn::Linear layer(1, 1, {.bias = false});
  layer.set_device(device());
  layer.weight.assign(one_by_one(1));
  train::Sgd sgd(layer.parameters(), {.lr = 1});
  train::Trainer trainer(layer, sgd, Policy::fp16());
  const auto step = [&](float first_slope) {
    return trainer.step(
        [&] { return sum(layer(one_by_one(1))) * (ranks().is_first() ? first_slope : 0.25F); });
  };
  CHECK(step(2).skipped());
  CHECK(trainer.scaler().scale() == 0x1p15);
  CHECK(layer.weight.item() == 1);
  CHECK(!step(0.25).skipped());
  CHECK(layer.weight.item() == doctest::Approx(0.75));
}

TEST_CASE(
    "running statistics, amax histories and stochastically rounded weights stay the same on all ranks") {
  for (const Policy& policy :
       {Policy::named("fp8-delayed"), Policy::named("fp8-hybrid"), Policy::named("nvfp4")}) {
    manual_seed(0);
    nn::Sequential net;
    net.append<nn::Linear>(16, 16);
    net.append<nn::BatchNorm>(16);
    net.append<nn::Dropout>();
    net.append<nn::Linear>(16, 3);
    net.set_device(device());
    train::AdamW adamw(net.parameters(), {.lr = 0.01});
    train::Trainer trainer(net, adamw, policy);
    for (int step = 0; step < 12; ++step) {
      const Tensor x = here(randn({13, 16})) * (1 + ranks().index + step),
                   targets = here(randint(0, 3, {13}));
      trainer.step([&] { return cross_entropy(net(share_of(x)), share_of(targets)); });
    }
    CHECK(adamw.updates() > 0);
    CHECK(is_same_on_all_ranks(trainer.state()));
  }
}

TEST_CASE("the running mean is that of the whole batch") {
  nn::BatchNorm norm(1, {.momentum = 1});
  norm.set_device(device());
  train::Sgd sgd(norm.parameters());
  train::Trainer trainer(norm, sgd);
  const Tensor x = share_of(tensor({1, 2, 4, 8, 16, 32, 70}, {7, 1}));
  trainer.step([&] { return mse_loss(norm(x), x); });
  CHECK(norm.running_mean.item() == doctest::Approx(19));
}

TEST_CASE("a diagnosis reaches the ranks whose shares are sound") {
  nn::Linear layer(1, 1);
  layer.set_device(device());
  train::Sgd sgd(layer.parameters());
  train::Trainer trainer(layer, sgd);
  const auto loss = [&] { return sum(layer(one_by_one(ranks().index == 1 ? NAN : 1))); };
  CHECK(std::isnan(trainer.step(loss).loss()));
  const std::string text = to_string(trainer.diagnose(loss));
  CHECK(text.find("mend the data") != std::string::npos);
  CHECK(text.starts_with("The fault is in the share of rank 1. ") == (ranks().index != 1));
}
