#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::OptLevel;
using amp::Policy;

namespace {

/// A model of the catalogue in training, on shuffled and augmented noise.
struct Training {
  Training(const models::CatalogEntry& entry, Device where, const Policy& policy, bool graph = true)
      : model([&] {
          manual_seed(1);
          auto made = entry.make({.size = 18});
          made->set_device(where);
          return made;
        }()),
        loader({randint(0, 256, {120, 3, 18, 18}, {DType::u8}), randint(0, 10, {120})},
               {.batch_size = 3, .mean = {0.5}, .flip = true, .crop_padding = 2, .device = where}),
        sgd(model->parameters(), {.lr = 0.01, .momentum = 0.9}),
        trainer(*model, sgd, policy, {.graph = graph}) {}

  void take_steps(int count) {
    for (int i = 0; i < count; ++i) {
      const data::Batch batch = loader.batch(0, steps++);
      trainer.step([&] { return cross_entropy((*model)(batch.inputs), batch.targets); });
    }
  }

  Tensor weights() const {
    std::vector<Tensor> parts;
    for (const Parameter& parameter : model->parameters())
      parts.push_back(flatten(parameter.detach_to(Device::cpu)));
    return cat(parts);
  }

  std::unique_ptr<models::Classifier> model;
  data::ImageLoader loader;
  train::Sgd sgd;
  train::Trainer trainer;
  int64_t steps = 0;
};

const models::CatalogEntry& lenet() { return models::find_model("lenet"); }

/// What `work` adds to the GPU's counters.
std::string activity_of(const std::function<void()>& work) {
  const DeviceStats before = device_stats(Device::cuda);
  const int64_t allocations = memory_stats(Device::cuda).system_allocations;
  work();
  const DeviceStats after = device_stats(Device::cuda);
  return concat(after.replays - before.replays, " replays, ", after.launches - before.launches, " launches, ",
                after.captures - before.captures, " captures, ", after.host_reads - before.host_reads,
                " reads, ", memory_stats(Device::cuda).system_allocations - allocations, " allocations");
}

}  // namespace

TEST_CASE("each model trains as it does on the CPU") {
  // A share of the distance that the weights moved. A rounding that flips one ReLU changes a whole gradient.
  const std::vector<std::pair<Policy, double>> limits{{Policy::fp32(), 1e-3},
                                                      {Policy::tf32(), is_real_gpu() ? 0.15 : 0.05},
                                                      {Policy::fp16(), 0.05},
                                                      {Policy::bf16(OptLevel::O2), 0.15}};
  for (const models::CatalogEntry& entry : models::catalog()) {
    // The stand-in's plain loops would take minutes, and the other models have the same ops.
    if ((entry.name == "resnet9" || entry.name == "airbench") && !is_real_gpu()) continue;
    for (const auto& [policy, limit] : limits) {
      const std::string setting = concat(entry.name, " under ", to_json(policy));
      INFO(setting);
      Training on_cpu(entry, Device::cpu, policy);
      Training on_gpu(entry, Device::cuda, policy);
      const Tensor start = on_cpu.weights();
      on_cpu.take_steps(6);
      on_gpu.take_steps(6);
      CHECK(norm(on_gpu.weights() - on_cpu.weights()).item() < limit * norm(on_cpu.weights() - start).item());
    }
  }
}

TEST_CASE("a steady-state step is one launch for its batch and one replay, and nothing else") {
  for (const Policy& policy : {Policy::fp32(), Policy::fp16(), Policy::bf16(OptLevel::O3),
                               Policy::named("fp8-delayed"), Policy::named("mxfp8")}) {
    Training training(lenet(), Device::cuda, policy);
    training.take_steps(8);
    const int64_t uploads = device_stats(Device::cuda).uploads;
    CHECK(activity_of([&] { training.take_steps(10); }) ==
          "10 replays, 10 launches, 0 captures, 0 reads, 0 allocations");
    CHECK(device_stats(Device::cuda).uploads == uploads);
  }
}

TEST_CASE("steps with Muon and several schedules are replayed too") {
  nn::Linear layer(8, 4);
  layer.set_device(Device::cuda);
  const train::Muon muon(std::vector{layer.weight},
                         {.renormalize = true, .schedule = train::Schedule::linear(20)});
  const train::Sgd sgd(std::vector{layer.bias}, {.schedule = train::Schedule::linear(10)});
  train::Combined both({&muon, &sgd});
  train::Trainer trainer(layer, both, Policy::fp16());
  const Tensor x = here(randn({2, 8}));
  const auto take_steps = [&](int count) {
    for (int i = 0; i < count; ++i) trainer.step([&] { return mean(layer(x)); });
  };
  take_steps(8);
  CHECK(activity_of([&] { take_steps(3); }) == "3 replays, 0 launches, 0 captures, 0 reads, 0 allocations");
}

TEST_CASE("steps with batch norm, embeddings, attention and dropout are replayed too") {
  Training images(models::find_model("mnist-cnn"), Device::cuda, Policy::fp16());
  images.take_steps(8);
  CHECK(activity_of([&] { images.take_steps(3); }) ==
        "3 replays, 3 launches, 0 captures, 0 reads, 0 allocations");

  models::Bart bart(tiny_bart());
  bart.set_device(Device::cuda);
  train::AdamW adamw(bart.parameters());
  train::Trainer trainer(bart, adamw, Policy::bf16());
  const Tensor ids = random_tokens({2, 5});
  const auto steps = [&] {
    for (int step = 0; step < 8; ++step)
      trainer.step([&] { return cross_entropy(flatten(bart(ids, ids != 9, ids), 0, 1), flatten(ids)); });
  };
  steps();
  CHECK(activity_of(steps) == "8 replays, 0 launches, 0 captures, 0 reads, 0 allocations");
}

TEST_CASE("a recipe that rounds stochastically is replayed too") {
  for (const char* recipe : {"fp8-hybrid", "nvfp4"}) {
    Training training(lenet(), Device::cuda, Policy::named(recipe));
    training.take_steps(8);
    CHECK(activity_of([&] { training.take_steps(5); }) ==
          "5 replays, 5 launches, 0 captures, 0 reads, 0 allocations");
  }
}

TEST_CASE("graphs change no bit") {
  Training replayed(lenet(), Device::cuda, Policy::fp16());
  Training launched(lenet(), Device::cuda, Policy::fp16(), /*graph=*/false);
  replayed.take_steps(12);
  CHECK(activity_of([&] { launched.take_steps(12); }).starts_with("0 replays"));
  CHECK(differing(replayed.trainer.state(), launched.trainer.state()) == "");
}

TEST_CASE("a replayed step draws fresh numbers, and follows a rate that is set by hand") {
  const auto train_on = [](Device where, std::string& activity) {
    manual_seed(2);
    nn::Linear layer(4, 1);
    layer.set_device(where);
    train::Sgd sgd(layer.parameters());
    train::Trainer trainer(layer, sgd);
    const auto ten_steps = [&] {
      for (int step = 1; step <= 10; ++step) {
        sgd.set_lr(0.01 * step);
        trainer.step([&] { return sum(layer(rand({4}, {DType::f32, where}))); });
      }
    };
    ten_steps();
    activity = activity_of(ten_steps);
    return layer.weight;
  };
  std::string activity;
  const Tensor expected = train_on(Device::cpu, activity);
  CHECK(largest_difference(train_on(Device::cuda, activity), expected) < 1e-6);
  CHECK(activity.starts_with("10 replays, 0 launches"));
}

TEST_CASE("a step may branch, upload and read, and still gives the right answer") {
  OneWeight net(0);
  train::Sgd sgd(net.parameters(), {.lr = 1});
  train::Trainer trainer(net, sgd);
  float expected = 0;
  for (int step = 0; step < 30; ++step) {
    const auto x = static_cast<float>(step);
    trainer.step([&] {
      const Tensor output = net(x) * 2 * 0.5;
      CHECK(output.item() == expected * x);
      return step % 5 == 4 ? output * 3 : output;
    });
    expected -= step % 5 == 4 ? 3 * x : x;
  }
  CHECK(net.w.item() == expected);
}

TEST_CASE("a target that is no class skips its step, and is reported at the next wait") {
  SmallNet net;
  train::Sgd sgd(net.parameters());
  train::Trainer trainer(net, sgd);
  const TensorMap before = snapshot(net.state_dict());
  const auto step = [&] {
    trainer.step([&] { return cross_entropy(net(here(ones({4, 4}))), labels({0, 9, -1, 2})); });
  };
  check_error<InputError>(step, "the target 9 at position 1 is not one of the 3 classes");
  CHECK(differing(before, net.state_dict()) == "");
}

TEST_CASE("an error that comes late undoes the whole of the step that it ends") {
  struct Counting : nn::Module<Counting> {
    SmallNet& inner = add<SmallNet>("inner");
    Tensor& calls = add_buffer("calls", here(zeros({})));
  } net;
  train::Sgd sgd(net.parameters());
  train::Trainer trainer(net, sgd);
  const Tensor inputs = here(ones({1, 4}));
  const std::array targets{labels({9}), labels({0})};
  const auto steps = [&] {
    for (size_t step = 0; step < 30; ++step) {
      trainer.step([&] {
        net.calls = net.calls + 1;
        return cross_entropy(net.inner(inputs), targets[step == 0 ? 0 : 1]);
      });
    }
  };
  CHECK_THROWS_AS(steps(), InputError);
  CHECK(net.calls.item<int64_t>() == sgd.updates());
}

TEST_CASE("a run reads from the GPU only when it logs, evaluates or saves") {
  const auto reads_in = [](int64_t steps) {
    Training training(lenet(), Device::cuda, Policy::fp32());
    const data::ImageSet set{randint(0, 256, {50, 3, 18, 18}, {DType::u8}), randint(0, 10, {50})};
    train::ClassificationTask task([&](const Tensor& images) { return (*training.model)(images); },
                                   {.train = set, .test = set}, {.device = Device::cuda});
    const TemporaryFolder folder;
    const DeviceStats before = device_stats(Device::cuda);
    train::run(training.trainer, task, {.folder = folder.path(), .max_steps = steps});
    CHECK(device_stats(Device::cuda).replays - before.replays >= steps - 8);
    return device_stats(Device::cuda).host_reads - before.host_reads;
  };
  CHECK(reads_in(10) == reads_in(40));
}
