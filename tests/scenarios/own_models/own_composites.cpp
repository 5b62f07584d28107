#include <future>

#include "support/onnx_file.h"
#include "support/session.h"

#include "mantissa/ops/elementwise.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

namespace {

const OpDef& swish_def = register_op({"swish", PrecisionClass::as_is, {Role::activation}});
const OpDef& low_rank_def = register_op(
    {"low_rank", PrecisionClass::lower, {Role::activation, Role::weight}, {.uses_rounder = true}});
const OpDef& polar_def = register_op({"polar", PrecisionClass::fp32, {Role::activation}});

Tensor swish(const Tensor& x) {
  return composite(swish_def, {x}, [](Inputs in) { return in[0] * sigmoid(in[0]); });
}

/// A vector's length and its direction.
struct Polar final : Composite {
  Polar() : Composite(polar_def) {}

  std::vector<Tensor> body(Inputs inputs) override {
    const Tensor length = norm(inputs[0]);
    return {length, inputs[0] / length, argmax(inputs[0])};
  }
};

struct LowRank : nn::Module<LowRank> {
  explicit LowRank(bool is_one_op) : is_whole(is_one_op) { set_device(device()); }

  Tensor forward(const Tensor& x) const {
    const auto body = [](Inputs in) {
      return checkpoint([&] { return linear(linear(in[0], in[1]), in[2]); });
    };
    return is_whole ? composite(low_rank_def, {x, down, up}, body) : body(std::vector<Tensor>{x, down, up});
  }

  bool is_whole;
  Parameter& down = add_parameter("down", randn({16, 32}) / 4);
  Parameter& up = add_parameter("up", randn({32, 16}) / 4);
};

}  // namespace

TEST_CASE("a composite passes the checks of an op, and is one op to lists, plans and hooks") {
  check_op([](const std::vector<Tensor>& t) { return swish(t[0]); }, {randn({3, 5})},
           {.devices = {device()}});
  const Tensor x = cast(here(randn({4})), DType::bf16);
  const auto planned = [&](const Policy& policy) {
    const amp::Autocast autocast(policy);
    const std::vector<amp::PlannedOp> plan = amp::trace_plan([&] { swish(x); });
    REQUIRE(plan.size() == 1);
    return concat(plan[0].op, " ", plan[0].output_dtype);
  };
  CHECK(planned(Policy::bf16()) == "swish bf16");
  CHECK(planned(Policy::bf16().deny("swish")) == "swish f32");
  const Tensor wide = cast(x, DType::f32);
  CHECK(identical(swish(x), cast(wide * sigmoid(wide), DType::bf16)));
}

TEST_CASE("a composite has several outputs, any of which the loss may use") {
  const auto gradient = [](const std::function<Tensor(const std::vector<Tensor>&)>& loss) {
    const Parameter w(tensor({3, 4}));
    Tape tape;
    tape.backward(loss(dispatch_all(std::make_unique<Polar>(), {w})));
    return w.grad();
  };
  CHECK(largest_difference(gradient([](const auto& parts) { return parts[0] * parts[2]; }),
                           tensor({0.6, 0.8})) < 1e-6);
  CHECK(largest_difference(gradient([](const auto& parts) { return sum(parts[1]); }),
                           tensor({0.032, -0.024})) < 1e-6);
  CHECK(largest_difference(gradient([](const auto& parts) { return sum(parts[0] * parts[1]); }),
                           tensor({1, 1})) < 1e-6);
}

TEST_CASE("a recipe rounds each product of a composite as it does a layer's, with a history of its own") {
  for (const std::string precision : {"bf16", "fp8-delayed", "mxfp8"}) {
    const auto trained = [&](bool is_one_op, bool is_checkpointed) {
      manual_seed(0);
      LowRank net(is_one_op);
      train::Sgd sgd(net.parameters(), {.lr = 0.1});
      train::Trainer trainer(net, sgd, Policy::named(precision));
      const Tensor x = here(randn({8, 32}));
      for (int step = 0; step < 3; ++step)
        trainer.step([&] { return mse_loss(is_checkpointed ? checkpoint(net, x) : net(x), x); });
      return snapshot(net.state_dict());
    };
    INFO(precision);
    CHECK(differing(trained(true, false), trained(false, false)) == "");
    CHECK(differing(trained(true, true), trained(false, false)) == "");
  }
}

TEST_CASE("a composite that captures a parameter is refused, as that would get no gradient") {
  const Parameter w(tensor({1})), other(tensor({2}));
  const auto scaled = [&](const Tensor& x) {
    return composite(swish_def, {x}, [w](Inputs in) { return in[0] * w; });
  };
  const Tape tape;
  for (const Tensor& x : {tensor({2}), Tensor(other)})
    check_error(
        [&] { scaled(x); },
        "swish: the body of a composite uses a tensor that needs a gradient and is not among its inputs");
}

TEST_CASE("a composite that captures an activation is refused, even if it only returns it") {
  const Parameter w(tensor({1}));
  const Tape tape;
  const Tensor activation = w * 2;
  check_error([&] { composite(swish_def, {w}, [=](Inputs in) { return in[0] * activation; }); },
              "not among its inputs");
  check_error([&] { composite(swish_def, {tensor({1})}, [=](Inputs) { return Tensor(activation); }); },
              "not among its inputs");
}

TEST_CASE("a body is never run again on a captured tensor that has changed") {
  const auto gradient = [](const std::string& way) {
    const Parameter w(tensor({1}));
    const Tensor shift = tensor({2});
    const auto square = [&] {
      return pow(composite(swish_def, {w}, [=](Inputs in) { return in[0] + shift; }), 2);
    };
    Tape tape;
    const Tensor loss = way == "checkpoint" ? checkpoint(square) : square();
    ops::copy(tensor({7}), shift);
    if (way == "grad") return grad(loss, w).item();
    tape.backward(loss);
    return w.grad().item();
  };
  CHECK(gradient("backward") == 6);
  for (const char* way : {"checkpoint", "grad"})
    check_error([&] { gradient(way); }, "a tensor that it captured has been written to");
}

TEST_CASE("a body may take gradients and use other threads, with or without a tape around it") {
  const auto slope_of_cube = [](Inputs in) {
    const Tensor x = watch(in[0]);
    auto cube = std::async(std::launch::async, [&, context = Context::current()] {
      const ContextGuard entered(context);
      return x * x * x;
    });
    return grad(cube.get(), x);
  };
  const Parameter w(tensor({2}));
  CHECK(composite(swish_def, {w}, slope_of_cube).item() == 12);
  Tape tape;
  const Context shared = Context::current();
  tape.backward(composite(swish_def, {w}, slope_of_cube));
  CHECK(w.grad().item() == 12);
}

TEST_CASE("a composite exports to ONNX as its body") {
  const TemporaryFolder folder;
  nn::ModuleBase no_model;
  nn::export_onnx(
      no_model, {{"x", here(ones({2, 3})), {{0, "batch"}}}},
      [](const std::vector<Tensor>& x) { return std::vector{var(swish(x[0]), 0)}; },
      folder.path() / "swish.onnx");
  CHECK(join(read_onnx(folder.path() / "swish.onnx").signature) == "x[batch, 3], output[3]");
}
