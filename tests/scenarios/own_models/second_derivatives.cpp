#include "support/session.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::Policy;

namespace {

const OpDef& cube_def = register_op({"cube", PrecisionClass::fp32, {Role::activation}});

/// Written as the manual's first op is, and with a kernel that needs its tensors in one dtype.
struct Cube final : Op {
  Cube() : Op(cube_def) {}

  Tensor forward(Forward& call) override {
    call.save({call.input(0)});
    return pow(call.input(0), 3);
  }

  void backward(Backward& call) override {
    CHECK(call.grad().dtype() == call.saved(0).dtype());
    call.set_grad(0, call.grad() * 3 * pow(call.saved(0), 2));
  }
};

/// x e^x, whose backward pass reads its input, its output, or a tensor that is neither.
struct TimesExp final : Primitive {
  explicit TimesExp(bool reads_neither) : Primitive(cube_def), reads_neither_(reads_neither) {}

  Tensor forward(Forward& call) override {
    const Tensor factor = exp(call.input(0));
    Tensor output = call.input(0) * factor;
    call.save({call.input(0), output, factor});
    return output;
  }

  void backward(Backward& call) override {
    call.set_grad(0, call.grad() * (call.saved(1) + (reads_neither_ ? call.saved(2) : exp(call.saved(0)))));
  }

  bool reads_neither_;
};

Tensor slope_penalty(SmallNet& critic, const Tensor& inputs) {
  const Tensor x = watch(inputs);
  return mean(pow(norm(grad(sum(critic(x)), x), 1) - 1, 2));
}

Tensor all_gradients(const nn::ModuleBase& model) {
  std::vector<Tensor> parts;
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.grad().defined()) parts.push_back(flatten(parameter.grad().detach()));
  }
  return cat(parts);
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  return (norm(actual - expected) / norm(expected)).item();
}

}  // namespace

TEST_CASE("grad() takes parameters and any recorded tensor, to any order, and leaves the tape as it was") {
  const Parameter w(tensor({2}));
  Tape tape;
  const Tensor square = w * w, y = square * square * w;
  const std::vector<Tensor> first = grad({y}, {w, square, y});
  CHECK(cat(first).to_vector() == Floats{80, 16, 1});
  const Tensor second = grad(first[0], w), third = grad(second, w);
  CHECK(cat({second, third}).to_vector() == Floats{160, 240});
  CHECK_FALSE(w.grad().defined());
  const Tensor constant = [&] {
    const NoGrad no_grad;
    return grad(y, w);
  }();
  tape.backward(y + second + constant);
  CHECK(w.grad().item() == 80 + 240);
}

TEST_CASE("grad() says what is wrong with its arguments") {
  const Tensor plain = tensor({1, 2});
  check_error([&] { watch(plain); }, "watch: no tape is recording");
  Tape tape;
  const Tensor x = watch(plain), unused = watch(plain), y = x * plain;
  check_error([&] { grad(sum(plain), plain); }, "grad: no open tape recorded the output");
  check_error([&] { grad(sum(y), plain); }, "grad: input 0 is neither a trainable Parameter nor recorded");
  const Tensor recorded = sum(y);
  {
    const NoGrad paused;
    check_error([&] { grad({recorded, sum(y)}, x); }, "compute all of it outside NoGrad");
  }
  check_error([&] { grad(y, x); }, "grad: an output of shape [2] needs grad_outputs");
  check_error([&] { grad(y, x, {.grad_outputs = {tensor({1})}}); }, "needs a floating gradient like it");
  check_error([&] { grad(sum(y), unused); }, "grad: no output depends on input 0");
  CHECK_FALSE(grad(sum(y), unused, {.allow_unused = true}).defined());
  check_error([&] { watch(labels({1})); }, "only a floating tensor has a gradient");
  check_error([&] { tape.backward(sum(y)); }, "no path from a parameter to the loss");
}

TEST_CASE("an op without a second derivative gives its first, and is named when asked for more") {
  for (const DType dtype : {DType::f32, DType::f16}) {
    const Parameter w(cast(tensor({2}), dtype));
    Tape tape;
    const Tensor slope = grad(dispatch(std::make_unique<Cube>(), {w}), w);
    CHECK(slope.item() == 12);
    check_error([&] { tape.backward(slope * slope); }, "cube: has no second derivative");
  }
}

TEST_CASE(
    "a primitive's second derivative follows its saved inputs and outputs, and is refused through others") {
  const auto curvature = [](bool reads_neither) {
    const Tape tape;
    const Tensor x = watch(tensor({0}));
    return grad(grad(dispatch(std::make_unique<TimesExp>(reads_neither), {x}), x), x).item();
  };
  CHECK(curvature(false) == 2);
  check_error([&] { curvature(true); }, "has no second derivative through a saved tensor that is neither");
}

TEST_CASE("grad() gives the gradients that backward does, in every precision whose rounding is fixed") {
  for (const std::string precision : {"fp32", "bf16", "tf32", "fp8", "fp8-rowwise", "mxfp8"}) {
    INFO(precision);
    manual_seed(0);
    SmallNet net;
    const amp::Autocast autocast(Policy::named(precision));
    Tape tape;
    const Tensor loss = sum(net(here(randn({6, 4}))) * here(randn({6, 3})));
    const std::vector<Tensor> parameters{net.head.weight, net.head.bias};
    const std::vector<Tensor> found = grad({loss}, parameters);
    tape.backward(loss);
    CHECK(identical(found[0], net.head.weight.grad()));
    CHECK(identical(found[1], net.head.bias.grad()));
  }
}

TEST_CASE("grad() needs no loss scale to find gradients that fp16 or fp8 cannot hold") {
  for (const std::string precision : {"fp16", "fp8-hybrid", "fp8-direct", "fp8-delayed"}) {
    for (const double size : {0x1p-40, 0x1p30}) {
      INFO(precision, " at ", size);
      manual_seed(0);
      SmallNet net;
      const Tensor inputs = here(randn({32, 4}));
      const auto slope = [&] {
        const Tape tape;
        const Tensor x = watch(inputs);
        return grad(sum(net(x)) * size, x).detach();
      };
      const Tensor exact = slope();
      const amp::ResolvedPolicy policy(Policy::named(precision), net);
      const amp::Autocast autocast(policy);
      CHECK(relative_error(slope(), exact) < (policy.rounding_state() != nullptr ? 0.4 : 0.01));
    }
  }
}

TEST_CASE("a gradient penalty has the gradients of fp32 under any loss scale and recipe") {
  const auto gradients = [](const Policy& policy, double scale) {
    manual_seed(0);
    SmallNet critic;
    train::Sgd sgd(critic.parameters(), {.lr = 0});
    train::Trainer trainer(critic, sgd, policy, {.loss_scaling = amp::LossScaling::fixed(scale)});
    const Tensor inputs = here(randn({64, 4}));
    for (int step = 0; step < 2; ++step)
      REQUIRE_FALSE(trainer.step([&] { return slope_penalty(critic, inputs); }).skipped());
    return all_gradients(critic);
  };
  const Tensor exact = gradients(Policy::fp32(), 1);
  CHECK(identical(gradients(Policy::fp32(), 4096), exact));
  for (const Policy& policy : {Policy::fp16(), Policy::fp16(amp::OptLevel::O2), Policy::bf16()}) {
    for (const double scale : {64, 4096}) CHECK(relative_error(gradients(policy, scale), exact) < 0.05);
  }
  for (const Policy& policy : every_recipe()) {
    INFO(policy.precision());
    CHECK(relative_error(gradients(policy, 1024), exact) < (policy.precision().ends_with("fp4") ? 0.8 : 0.4));
  }
}

TEST_CASE("grad() leaves a recipe's histories to the step's own backward pass") {
  const auto state_after = [](bool asks) {
    manual_seed(0);
    Session session(Policy::named("fp8-delayed"));
    for (int step = 0; step < 3; ++step) {
      session.trainer.step([&] {
        Tensor loss = session.net.random_loss();
        if (asks) grad(loss * 1e6, session.net.block.fc1.weight);
        return loss;
      });
    }
    return snapshot(session.trainer.state());
  };
  CHECK(differing(state_after(false), state_after(true)) == "");
}

TEST_CASE("a step with a gradient penalty can be measured, and explains its divergence") {
  Session session(Policy::fp16());
  const Tensor inputs = here(randn({8, 4}));
  const auto loss = [&] { return slope_penalty(session.net, inputs); };
  session.trainer.measure_next_step();
  CHECK(std::isfinite(session.trainer.step(loss).loss()));
  session.net.block.fc2.weight.assign(full({8, 8}, 1e6));
  const std::string diagnosis = to_string(session.trainer.diagnose(loss));
  CHECK_MESSAGE(diagnosis.find("in block.fc2") != std::string::npos, diagnosis);
}

TEST_CASE("a fault in a second derivative is traced to its op") {
  OneWeight net(0);
  net.set_device(device());
  train::Sgd sgd(net.parameters());
  const train::Trainer trainer(net, sgd);
  const std::string diagnosis = to_string(trainer.diagnose([&] { return grad(pow(net(1), 1.5), net.w); }));
  CHECK_MESSAGE(diagnosis.find("(pow, backward)") != std::string::npos, diagnosis);
}

TEST_CASE(
    "grad() takes a model's parameters, and a piecewise linear function has a second derivative of zero") {
  SmallNet net;
  const Tape tape;
  CHECK(grad(net.random_loss(), net.parameters()).size() == net.parameters().size());
  const Tensor x = watch(here(randn({2, 8})));
  CHECK(identical(grad(sum(grad(sum(net.head(abs(x))), x)), x), zeros({2, 8})));
}

TEST_CASE("batch norm's second derivative uses the running statistics that its forward pass did") {
  nn::BatchNorm layer(1);
  layer.set_device(device());
  layer.eval();
  const Tape tape;
  const Tensor x = watch(one_by_one(3)), y = pow(layer(x), 2);
  layer.train();
  layer(tensor({10, 90}, {2, 1}));
  CHECK(grad(grad(y, x), x).item() == doctest::Approx(2).epsilon(1e-4));
}
