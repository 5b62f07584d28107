#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

TEST_CASE("rand stays below 1, and randint in its range, in every dtype") {
  manual_seed(0);
  for (const DType dtype : {DType::bf16, DType::f16, DType::e4m3, DType::e5m2}) {
    const Tensor values = cast(rand({50'000}, {dtype, device()}), DType::f32);
    CHECK(amax(values).item() < 1);
    CHECK(std::abs(mean(values).item() - 0.5) < 0.02);
    check_error([&] { randint(0, 5000, {1}, {dtype, device()}); }, "holds every whole number only");
  }
  check_error([] { randint(0, 257, {1}, {DType::u8}); }, "from 0 to 255");
}

TEST_CASE("var and layer norm are right far from zero") {
  manual_seed(0);
  const Tensor far = here(randn({3, 1000}) + 1e6), near = far - 1e6;
  CHECK(largest_difference(var(far, 1), var(near, 1)) < 1e-5);
  CHECK(largest_difference(var(far, 0), var(near, 0)) < 1e-5);
  CHECK(largest_difference(var(layer_norm(far, {1000}), 1), var(layer_norm(near, {1000}), 1)) < 1e-4);
}

TEST_CASE("bools are not subtracted or negated") {
  const Tensor x = tensor({-2, 3});
  check_error([&] { (x > 0) - (x < 0); }, "cast() one to a number");
  check_error([&] { -(x < 0); }, "no negative values");
  CHECK((cast(x > 0, DType::f32) - (x < 0)).to_vector() == Floats{-1, 1});
}

TEST_CASE("an export refuses to freeze a value that the model read from its input") {
  const TemporaryFolder folder;
  OneWeight net(2);
  const auto export_as = [&](const std::function<Tensor(const Tensor&)>& forward) {
    nn::export_onnx(
        net, {{"input", here(ones({2, 2}))}},
        [&](const std::vector<Tensor>& inputs) { return std::vector{forward(inputs[0])}; },
        folder.path() / "net.onnx");
  };
  for (const auto& forward : std::vector<std::function<Tensor(const Tensor&)>>{
           [](const Tensor& x) { return x / amax(x).item(); },
           [](const Tensor& x) { return x * x.to_vector()[0]; },
           [](const Tensor& x) { return x + x.as_strided({}, {}, 0); },
           [](const Tensor& x) { return (mean(x) > 0).detach().item<bool>() ? x : x.detach(); }})
    check_error([&] { export_as(forward); }, "reads values that depend on its input");
  CHECK_FALSE(std::filesystem::exists(folder.path() / "net.onnx"));
  {
    Lambda block;
    Tensor feature;
    const ForwardHook hook(block, [&](const OpEvent& event) { feature = event.output; });
    export_as([&](const Tensor& x) {
      block([&] { return relu(x); });
      return feature;
    });
  }
  export_as([&](const Tensor& x) { return x.detach() * exp(net.w).item(); });
  CHECK(std::filesystem::exists(folder.path() / "net.onnx"));
}

TEST_CASE("fp32 products and convolutions keep every bit, whatever the environment asks of oneDNN") {
  const Tensor x = here(full({256, 256}, 1 + 0x1p-12)), weight = here(full({256, 256}, 1.0 / 256));
  CHECK(identical(matmul(x, weight), x));
  const Tensor images = reshape(x, {1, 256, 16, 16});
  CHECK(identical(conv2d(images, reshape(weight, {256, 256, 1, 1})), images));
}

TEST_CASE("updates that vanish with the learning rate are no finding, and the cure for real losses helps") {
  const auto findings_after = [](int steps, double lr, const Policy& policy) {
    OneWeight net(1);
    train::Sgd sgd(net.parameters(), {.lr = lr, .schedule = train::Schedule::cosine(20, 0)});
    train::Trainer trainer(net, sgd, policy);
    for (int step = 1; step <= steps; ++step) {
      if (step == steps) trainer.measure_next_step();
      trainer.step([&] { return net(1); });
    }
    return amp::findings(trainer.statistics());
  };
  const Policy o3 = Policy::bf16(amp::OptLevel::O3);
  CHECK(findings_after(20, 0.02, o3).empty());
  CHECK(findings_after(2, 1e-4, o3).at(0).text.ends_with("with O1 or O2."));
  CHECK(findings_after(2, 1e-4, Policy::bf16().with_recipe({.master_dtype = DType::bf16}))
            .at(0)
            .text.ends_with("round them stochastically."));
}

TEST_CASE("the library's messages name its own options, and no program's flags") {
  const TemporaryFolder folder;
  check_error<InputError>([&] { data::load_images(folder.path() / "absent"); }, "with the path argument");
  struct Idle final : train::Task {
    int64_t batches_per_epoch() const override { return 1; }
    int64_t select_batch(int64_t /*epoch*/, int64_t /*index*/) override { return 1; }
    Tensor loss() override { return net(1); }
    train::Metrics evaluate() override { return {}; }
    OneWeight net{1};
  } task;
  train::Sgd sgd(task.net.parameters());
  train::Trainer trainer(task.net, sgd);
  train::run(trainer, task, {.folder = folder.path()});
  check_error<InputError>([&] { train::run(trainer, task, {.folder = folder.path()}); },
                          "go on with EarlierRun::resume");
}
