#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::OptLevel;
using amp::Policy;

namespace {

/// Runs `work` inside a layer, in each way that there is to run a model in 16 bits.
void in_every_narrow_model(const std::function<void(DType narrow)>& work) {
  const auto run = [&](Lambda& layer, DType narrow) {
    layer([&] {
      work(narrow);
      return Tensor();
    });
  };
  for (const DType dtype : {DType::f16, DType::bf16}) {
    for (const Policy& policy :
         {Policy(dtype, OptLevel::O2), Policy(dtype, OptLevel::O3), Policy().with_layers("*", dtype)}) {
      INFO(to_json(policy));
      Lambda layer;
      const amp::Autocast autocast(policy, layer);
      run(layer, dtype);
    }
    Lambda layer;
    layer.to(dtype);
    run(layer, dtype);
  }
  for (const char* recipe : {"fp8-direct", "fp8-hybrid"}) {
    INFO(std::string(recipe));
    Lambda layer;
    const amp::Autocast autocast(Policy::named(recipe));
    run(layer, DType::f16);
  }
}

}  // namespace

TEST_CASE("an RMS norm that widens its input stays wide in a 16-bit model") {
  in_every_narrow_model([](DType narrow) {
    const Tensor f = cast(here(full({1, 4}, 300, {narrow})), DType::f32);
    const Tensor normed = f * pow(mean(pow(f, 2), -1, true) + 1e-5, -0.5);
    CHECK(normed.dtype() == DType::f32);
    CHECK(largest_difference(normed, here(ones({1, 4}))) < 1e-6);
  });
}

TEST_CASE("positions keep their values in a 16-bit model") {
  in_every_narrow_model([](DType) {
    const Floats positions = (here(arange(1024)) * 0.75).to_vector();
    CHECK(std::set(positions.begin(), positions.end()).size() == 1024);
  });
}

TEST_CASE("a 16-bit model's parameters, their views, its products and its activations are narrow") {
  const Parameter table(here(ones({4, 4})));
  in_every_narrow_model([&](DType narrow) {
    const Tensor x = matmul(here(ones({2, 4})), here(ones({4, 4})));
    const Tensor row = select(table, 0, 1);
    for (const Tensor& value :
         {x, x + row, row * 2, softmax(x, 1), sigmoid(x) * x, layer_norm(x, {4}, row, row),
          cat({x, slice(table, 0, 0, 1)}), x * reshape(transpose(table, 0, 1), {2, 2, 4})})
      CHECK(value.dtype() == narrow);
    CHECK((x + cast(row, DType::f32)).dtype() == DType::f32);
    CHECK((here(ones({4})) * row).dtype() == DType::f32);
  });
}

TEST_CASE("at O2, only the allow list narrows an fp32 value, and bf16 keeps its range under fp16") {
  const Tensor wide = tensor({1e10});
  const amp::Autocast autocast(Policy::fp16(OptLevel::O2).allow("add"));
  CHECK((wide + 1).dtype() == DType::f16);
  CHECK(std::isfinite((cast(wide, DType::bf16) * 2).item()));
}

TEST_CASE("an op that follows its first operand does not narrow a wider one") {
  static const OpDef gate_def("gate", PrecisionClass::as_is, {Role::activation});
  struct Gate final : Op {
    Gate() : Op(gate_def) {}
    Tensor forward(Forward& call) override { return call.input(0) * call.input(1); }
  };
  const amp::Autocast autocast(Policy::bf16());
  CHECK(dispatch(std::make_unique<Gate>(), {cast(tensor({1}), DType::bf16), tensor({257})}).item() == 257);
}

TEST_CASE("at O1, a loss written with sigmoid keeps its tail") {
  const amp::Autocast autocast(Policy::bf16());
  const Tensor losses = -log(1 - sigmoid(cast(tensor({5, 8}), DType::bf16)));
  CHECK(largest_difference(losses, tensor({5.0067F, 8.0003F})) < 3e-4);
}

TEST_CASE("the 16-bit masters of an earlier trainer do not swallow a later one's updates") {
  constexpr int steps = 100;
  for (const Policy& earlier : {Policy::bf16(OptLevel::O3), Policy::named("fp8-hybrid")}) {
    for (const std::string_view later : {"a new trainer", "an older trainer", "a loop"}) {
      INFO(earlier.precision(), " and ", later);
      OneWeight net(1);
      train::Sgd sgd(net.parameters(), {.lr = 1e-4});
      std::optional<train::Trainer> wide(std::in_place, net, sgd);
      const train::Trainer narrow(net, sgd, earlier);
      REQUIRE(is_16_bit(net.w.dtype()));
      if (later == "a new trainer") wide.emplace(net, sgd);
      for (int step = 0; step < steps; ++step) {
        if (later != "a loop") {
          wide->step([&] { return net(1); });
          continue;
        }
        Tape tape;
        tape.backward(net(1));
        sgd.step();
      }
      CHECK(net.w.item() == doctest::Approx(1 - steps * 1e-4));
    }
  }
}
