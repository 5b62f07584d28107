#include <algorithm>

#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;
using amp::OptLevel;
using amp::Policy;

namespace {

/// The dtypes out of block.fc1, gelu, block.fc2, relu, head, softmax and mse_loss.
std::string dtypes_under(const Policy& policy) {
  SmallNet net;
  const amp::Autocast autocast(policy, net);
  std::vector<std::string> dtypes;
  for (const auto& op : amp::trace_plan([&] {
         mse_loss(softmax(net(here(ones({2, 4}))), 1), here(ones({2, 3})));
       }))
    dtypes.push_back(to_string(op.output_dtype));
  return join(dtypes, " ");
}

DType product_dtype() { return matmul(one_by_one(1), one_by_one(1)).dtype(); }

}  // namespace

TEST_CASE("the opt level decides how much runs in 16 bits") {
  CHECK(dtypes_under(Policy::fp16(OptLevel::O0)) == "f32 f32 f32 f32 f32 f32 f32");
  CHECK(dtypes_under(Policy::fp16(OptLevel::O1)) == "f16 f16 f16 f16 f16 f32 f32");
  CHECK(dtypes_under(Policy::bf16(OptLevel::O2)) == "bf16 bf16 bf16 bf16 bf16 bf16 f32");
}

TEST_CASE("the lists outrank an op's class, and the later edit wins") {
  CHECK(dtypes_under(Policy::fp16().allow("softmax")) == "f16 f16 f16 f16 f16 f16 f32");
  CHECK(dtypes_under(Policy::fp16(OptLevel::O2).deny("gelu")) == "f16 f32 f16 f16 f16 f16 f32");
  CHECK(dtypes_under(Policy::fp16().allow("linear").deny("linear")) == "f32 f32 f32 f32 f32 f32 f32");
}

TEST_CASE("a layer rule outranks the lists, and an inner rule its parent's") {
  CHECK(dtypes_under(Policy::fp16().allow("linear").exempt("head")) == "f16 f16 f16 f16 f32 f32 f32");
  CHECK(dtypes_under(Policy::fp16().exempt("block")) == "f32 f32 f32 f32 f16 f32 f32");
  CHECK(dtypes_under(Policy::fp16().exempt("*.fc2")) == "f16 f16 f32 f32 f16 f32 f32");
  CHECK(dtypes_under(Policy::fp16().with_layers("block.fc2", DType::bf16).exempt("block")) ==
        "f32 f32 bf16 bf16 f16 f32 f32");
}

TEST_CASE("a name that matches nothing is an error that lists the near misses") {
  check_error<InputError>([] { dtypes_under(Policy::bf16().exempt("haed")); }, "the nearest are: head");
  check_error<InputError>([] { dtypes_under(Policy::bf16().deny("conv")); }, "conv2d");
  check_error<InputError>([] { dtypes_under(Policy::bf16().allow("reshape")); }, "only moves or compares");
  check_error([] { const amp::Autocast autocast(Policy::bf16().exempt("head")); }, "needs a model");
}

TEST_CASE("guards nest, and an inner one can switch autocast off") {
  const amp::Autocast outer(Policy::bf16());
  {
    const amp::Autocast inner(Policy::fp16());
    CHECK(product_dtype() == DType::f16);
    const amp::Autocast off(Policy::fp32());
    CHECK(product_dtype() == DType::f32);
  }
  CHECK(product_dtype() == DType::bf16);
}

TEST_CASE("a narrow product rounds its operands and its result, and nothing between") {
  const amp::Autocast autocast(Policy::bf16());
  CHECK(matmul(one_by_one(257), one_by_one(1)).item() == 256);
  CHECK(matmul(tensor({256, 1, 1, -256}), here(ones({4}))).item() == 2);
}

TEST_CASE("backward follows the recorded plan, whatever guard is in force by then") {
  const auto gradient = [](const Policy& during_backward) {
    OneWeight net(1);
    Tape tape;
    const Tensor loss = [&] {
      const amp::Autocast autocast(Policy::bf16());
      return net(257);
    }();
    const amp::Autocast autocast(during_backward);
    tape.backward(loss);
    return net.w.grad();
  };
  CHECK(identical(gradient(Policy::fp32()), one_by_one(256)));
  CHECK(identical(gradient(Policy::fp16()), one_by_one(256)));
}

TEST_CASE("TF32 rounds the operands of products in both passes, and fp32 never does") {
  // The largest relative error in a product, a convolution and their gradients, whose true values are all x.
  const auto errors_under = [](const Policy& policy) {
    constexpr double x = 1 + 0x1p-12;
    const Tensor inputs = here(full({64, 64}, x));
    const Parameter weight(here(full({64, 64}, 1.0 / 64)));
    const Parameter filters(reshape(weight, {64, 64, 1, 1}));
    Tape tape;
    const Tensor outputs = [&] {
      const amp::Autocast autocast(policy);
      const Tensor images = reshape(inputs, {1, 64, 8, 8});
      return stack({linear(inputs, weight), reshape(conv2d(images, filters), {64, 64})});
    }();
    tape.backward(sum(outputs) / 64);
    Floats errors;
    for (const Tensor& each : {select(outputs, 0, 0), select(outputs, 0, 1), weight.grad(), filters.grad()})
      errors.push_back(amax(abs(each - x)).item());
    return errors;
  };
  CHECK(errors_under(Policy::fp32()) == Floats(4, 0));
  const auto is_expected = [](float error, float expected) {
    return error == expected || (is_real_gpu() && error == 0);
  };
  CHECK(std::ranges::equal(errors_under(Policy::tf32()), Floats(4, 0x1p-12), is_expected));
  CHECK(std::ranges::equal(errors_under(Policy::tf32().deny("linear")), Floats{0, 0x1p-12, 0, 0x1p-12},
                           is_expected));
}

TEST_CASE("O3 stores 16-bit weights, except in exempt layers, and does not scale") {
  SmallNet net;
  const Policy policy = Policy::fp16(OptLevel::O3).exempt("head");
  {
    const amp::Autocast autocast(policy, net);
    check_error([&] { net.random_loss(); }, "O3 keeps no master weights");
  }
  train::Sgd sgd(net.parameters());
  train::Trainer trainer(net, sgd, policy);
  CHECK(trainer.step([&] { return net.random_loss(); }).loss_scale() == 1);
  CHECK(net.block.fc1.weight.dtype() == DType::f16);
  CHECK(net.head.weight.dtype() == DType::f32);
}

TEST_CASE("a user's op follows its class, its roles and the lists") {
  static const OpDef& gain_def =
      register_op({"gain", PrecisionClass::lower, {Role::activation, Role::state}});
  struct Gain final : Op {
    Gain() : Op(gain_def) {}
    Tensor forward(Forward& call) override {
      CHECK(call.input(1).dtype() == DType::f32);
      call.save({call.input(0)});
      return cast(call.input(0) * call.input(1), call.dtype());
    }
    void backward(Backward& call) override { call.set_grad(1, call.grad() * call.saved(0)); }
  };
  const auto run = [](const Policy& policy) {
    const Parameter gain(tensor({2}));
    const amp::Autocast autocast(policy);
    Tape tape;
    const Tensor output = dispatch(std::make_unique<Gain>(), {tensor({257}), gain});
    tape.backward(output);
    return concat(output.dtype(), " ", gain.grad().item());
  };
  CHECK(run(Policy::bf16()) == "bf16 256");
  CHECK(run(Policy::bf16().deny("gain")) == "f32 257");
  check_error([] { register_op(gain_def); }, "already an op named gain");
}
