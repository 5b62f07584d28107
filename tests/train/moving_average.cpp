#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

struct AveragedNet : nn::Module<AveragedNet> {
  AveragedNet() {
    second.weight = first.weight;
    first.bias.set_requires_grad(false);
    set_device(device());
  }
  Tensor forward(const Tensor& x) { return second(norm(first(x))); }

  nn::Linear& first = add<nn::Linear>("first", 4, 4);
  nn::BatchNorm& norm = add<nn::BatchNorm>("norm", 4);
  nn::Linear& second = add<nn::Linear>("second", 4, 4);
  Tensor& mask = add_buffer("mask", Tensor::from<float>({0, -INFINITY}));
};

struct AveragedRun {
  explicit AveragedRun(const amp::Policy& policy = amp::Policy::fp32()) : trainer(net, sgd, policy) {}

  void step(float factor = 1) {
    trainer.step([&] { return mse_loss(net(here(randn({6, 4}))), here(randn({6, 4}))) * factor; });
    average.update();
  }

  AveragedNet net;
  train::Sgd sgd{net.parameters(), {.lr = 0.1}};
  train::MovingAverage average{net, sgd, {.decay = 0.9}};
  train::Trainer trainer;
};

}  // namespace

TEST_CASE("a moving average follows the parameters and buffers of the steps that count") {
  for (const amp::Policy& policy : {amp::Policy::fp32(), amp::Policy::bf16(amp::OptLevel::O3)}) {
    AveragedRun run(policy);
    std::map<std::string, std::vector<double>> expected;
    run.step(NAN);
    for (int step = 0; step < 6; ++step) {
      run.step();
      for (const char* name : {"first.weight", "norm.running_var"}) {
        const std::vector<double> now = run.net.state_dict().at(name).to_vector<double>();
        std::vector<double>& average = expected.try_emplace(name, now).first->second;
        for (size_t i = 0; i < now.size(); ++i) average[i] = 0.9 * average[i] + 0.1 * now[i];
      }
      const TensorMap before = snapshot(run.average.state());
      step % 2 == 0 ? run.step(NAN) : run.average.update();
      CHECK(differing(before, run.average.state()) == "");
    }
    const TensorMap averaged = run.average.state_dict();
    for (const auto& [name, values] : expected)
      CHECK(largest_difference(flatten(averaged.at(name)), tensor({values.begin(), values.end()})) < 1e-6);
    CHECK(averaged.at("first.bias").to_vector() == run.net.first.bias.to_vector());
    CHECK(averaged.at("mask").to_vector() == Floats{0, -INFINITY});
    CHECK(averaged.at("norm.num_batches_tracked").item<int64_t>() == 6);
    CHECK(!averaged.contains("second.weight"));
  }
}

TEST_CASE("a model is evaluated and saved with its average, and trains on as if it had not been") {
  const auto weights_after = [](const std::function<void(AveragedRun&)>& pause) {
    manual_seed(0);
    AveragedRun run(amp::Policy::bf16());
    for (int step = 0; step < 5; ++step) {
      run.step();
      const RandomReplay own_streams;
      if (step == 2) pause(run);
    }
    return snapshot(run.net.state_dict());
  };
  const auto evaluate = [](AveragedRun& run) {
    const TemporaryFolder folder;
    AveragedNet copy, saved;
    copy.load_state_dict(run.average.state_dict());
    CHECK(differing(copy.state_dict(), run.net.state_dict()) != "");
    const auto averaged = run.average.apply();
    nn::save_weights(run.net, folder.path() / "model.safetensors");
    nn::load_weights(saved, folder.path());
    CHECK(differing(copy.state_dict(), saved.state_dict()) == "");
    const amp::Autocast autocast(amp::Policy::bf16());
    const Tensor x = here(randn({3, 4}));
    CHECK(identical(run.net(x), copy(x)));
    check_error([&] { run.average.update(); }, "while the model has the averaged values");
    check_error([&] { const auto again = run.average.apply(); }, "already has");
  };
  CHECK(differing(weights_after([](AveragedRun&) {}), weights_after(evaluate)) == "");
}

TEST_CASE(
    "a moving average resumes bit for bit, and starts from weights that were loaded after it was made") {
  const TemporaryFolder folder;
  AveragedRun unbroken, resumed;
  for (int step = 0; step < 3; ++step) unbroken.step();
  resumed.net.load_state_dict(unbroken.net.state_dict());
  CHECK(differing(resumed.average.state_dict(), unbroken.net.state_dict()) == "");

  train::save_checkpoint(folder.path() / "saved", unbroken.trainer, {}, unbroken.average.state());
  unbroken.step();
  train::load_checkpoint(folder.path() / "saved", resumed.trainer, {}, resumed.average.state());
  resumed.step();
  CHECK(differing(unbroken.average.state(), resumed.average.state()) == "");

  resumed.net.mask = here(zeros({3}));
  check_error([&] { resumed.average.update(); }, "no longer those");
  check_error<InputError>([&] { const train::MovingAverage average(resumed.net, resumed.sgd, {.decay = 1}); },
                          "decay");
}
