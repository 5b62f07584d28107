#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::OptLevel;
using amp::Policy;

namespace {

struct Settings {
  int64_t image_size = 18;
  int64_t batch_size = 3;
  train::SgdOptions sgd = {.lr = 0.01, .momentum = 0.9};
  train::TrainerOptions trainer;
};

/// A model of the catalogue in training, on shuffled and augmented noise.
struct Training {
  Training(const models::CatalogEntry& entry, Device where, const Policy& policy,
           const Settings& settings = {})
      : model([&] {
          manual_seed(1);
          auto made = entry.make({.size = settings.image_size});
          made->set_device(where);
          return made;
        }()),
        loader({randint(0, 256, {120, 3, settings.image_size, settings.image_size}, {DType::u8}),
                randint(0, 10, {120})},
               {.batch_size = settings.batch_size,
                .mean = {0.5},
                .flip = true,
                .crop_padding = 2,
                .device = where}),
        sgd(model->parameters(), settings.sgd),
        trainer(*model, sgd, policy, settings.trainer) {}

  void take_steps(int count) {
    for (int i = 0; i < count; ++i) {
      const data::Batch batch = loader.batch(0, steps++);
      trainer.step([&] { return cross_entropy((*model)(batch.inputs), batch.targets); });
    }
  }

  TensorMap weights() const {
    TensorMap copies;
    for (const auto& [name, parameter] : model->named_parameters())
      copies[name] = clone(parameter.detach_to(Device::cpu));
    return copies;
  }

  TensorMap weights_after_step_from(const TensorMap& start) {
    for (auto& [name, parameter] : model->named_parameters()) parameter.assign(start.at(name));
    take_steps(1);
    return weights();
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

/// How far one parameter's steps end from those of the CPU in fp32.
struct Errors {
  double least_on_gpu = INFINITY;
  double largest_on_cpu = 0;
  double longest_step = 0;
};

double distance(const Tensor& a, const Tensor& b) { return norm(a - b).item(); }

/// Two runs drift apart even on one device, so the CPU starts each step from the GPU's weights.
std::map<std::string, Errors> errors_of_steps(const models::CatalogEntry& entry, const Policy& policy,
                                              int64_t image_size) {
  // Momentum would carry an error into later steps, and a large first scale would skip them.
  const Settings settings{.image_size = image_size,
                          .batch_size = 6,
                          .sgd = {.lr = 0.05},
                          .trainer = {.loss_scaling = amp::LossScaling::fixed(256)}};
  Training on_gpu(entry, Device::cuda, policy, settings);
  Training on_cpu(entry, Device::cpu, policy, settings);
  Training in_fp32(entry, Device::cpu, Policy::fp32(), settings);
  std::map<std::string, Errors> errors;
  TensorMap start = on_gpu.weights();
  for (int step = 0; step < 5; ++step) {
    on_gpu.take_steps(1);
    const TensorMap actual = on_gpu.weights();
    const TensorMap control = on_cpu.weights_after_step_from(start);
    for (const auto& [name, expected] : in_fp32.weights_after_step_from(start)) {
      Errors& own = errors[name];
      own.least_on_gpu = std::min(own.least_on_gpu, distance(actual.at(name), expected));
      own.largest_on_cpu = std::max(own.largest_on_cpu, distance(control.at(name), expected));
      own.longest_step = std::max(own.longest_step, distance(start.at(name), expected));
    }
    start = actual;
  }
  CHECK(on_gpu.sgd.updates() == 5);
  return errors;
}

/// A rounding that flips a ReLU or a pooling's winner spoils a whole step, even in fp32, but a wrong kernel
/// spoils every step. So the GPU's best step is held to the CPU's worst under the same policy.
void check_trains_as_on_cpu(const models::CatalogEntry& entry, int64_t image_size) {
  // Shares of a step that are allowed on top. Tensor cores may truncate to TF32, where the CPU rounds.
  const std::vector<std::pair<Policy, double>> slacks{{Policy::fp32(), 1e-3},
                                                      {Policy::tf32(), 0.02},
                                                      {Policy::fp16(), 1e-3},
                                                      {Policy::bf16(OptLevel::O2), 1e-3}};
  // A bias before a batch norm has no gradient, and moves by rounding errors alone.
  constexpr double noise = 1e-7;
  for (const auto& [policy, slack] : slacks) {
    for (const auto& [name, errors] : errors_of_steps(entry, policy, image_size)) {
      const std::string setting = concat(entry.name, "'s ", name, " under ", policy.precision());
      INFO(setting);
      CHECK(errors.least_on_gpu < 2 * errors.largest_on_cpu + slack * errors.longest_step + noise);
    }
  }
}

bool is_large(const models::CatalogEntry& entry) {
  return entry.name == "resnet9" || entry.name == "airbench";
}

/// These have too many weights for the stand-in, which computes each kernel on the host.
bool is_for_imagenet(const models::CatalogEntry& entry) { return entry.default_problem.size == Size2d(224); }

}  // namespace

TEST_CASE("each small model trains as it does on the CPU") {
  for (const models::CatalogEntry& entry : models::catalog()) {
    if (!is_large(entry) && !is_for_imagenet(entry)) check_trains_as_on_cpu(entry, /*image_size=*/18);
  }
}

TEST_CASE("each large model trains as it does on the CPU" * doctest::test_suite("long")) {
  for (const models::CatalogEntry& entry : models::catalog()) {
    if (is_large(entry)) check_trains_as_on_cpu(entry, /*image_size=*/10);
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
  for (const char* name : {"lenet", "mnist-cnn"}) {
    const models::CatalogEntry& entry = models::find_model(name);
    Training replayed(entry, Device::cuda, Policy::fp16());
    Training launched(entry, Device::cuda, Policy::fp16(), {.trainer = {.graph = false}});
    replayed.take_steps(12);
    CHECK(activity_of([&] { launched.take_steps(12); }).starts_with("0 replays"));
    CHECK(differing(replayed.trainer.state(), launched.trainer.state()) == "");
  }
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
