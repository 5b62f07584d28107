#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("batch norm moves its statistics in training, and uses them in evaluation") {
  nn::BatchNorm norm(1, {.eps = 0, .momentum = 0.5});
  const Tensor x = tensor({1, 5}, {2, 1});
  CHECK(norm(x).to_vector() == Floats{-1, 1});
  CHECK(norm.running_mean.item() == 1.5);
  CHECK(norm.running_var.item() == 4.5);
  norm.eval();
  CHECK(norm(x).to_vector()[1] == doctest::Approx(3.5 / std::sqrt(4.5)));
  CHECK(norm.num_batches_tracked.item() == 1);
}

TEST_CASE("the norms keep their precision far from zero") {
  const Tensor x = reshape(cat({full({5000}, 9999), full({5000}, 10001)}), {10000, 1});
  CHECK(largest_difference(abs(nn::BatchNorm(1)(x)), ones(x.shape())) < 1e-3);
  CHECK(largest_difference(abs(nn::LayerNorm(10000)(flatten(x))), ones({10000})) < 1e-3);
  const Tensor channels = reshape(x, {1, 2, 5000});
  CHECK(largest_difference(abs(nn::GroupNorm(1, 2)(channels)), ones(channels.shape())) < 1e-3);
}

TEST_CASE("dropout drops its share afresh in each call, and nothing in evaluation") {
  nn::Dropout layer(0.25);
  const Tensor x = ones({10000});
  const Tensor first = layer(x);
  CHECK(mean(first == 0).item() == doctest::Approx(0.25).epsilon(0.02));
  CHECK_FALSE(identical(layer(x), first));
  layer.eval();
  CHECK(identical(layer(x), x));
}

TEST_CASE("an embedding's padding row starts at zero and takes no gradient") {
  nn::Embedding table(3, 1, {.padding_idx = 1});
  Tape tape;
  const Tensor rows = table(labels({1, 2, 2}));
  CHECK(rows.to_vector()[0] == 0);
  tape.backward(sum(rows));
  CHECK(table.weight.grad().to_vector() == Floats{0, 0, 2});
}

TEST_CASE("EvalMode gives each layer back its own mode") {
  nn::Sequential net;
  const auto& training = net.append<nn::Dropout>();
  auto& frozen = net.append<nn::BatchNorm>(1);
  frozen.eval();
  {
    const nn::EvalMode evaluating(net);
    CHECK_FALSE(training.is_training());
  }
  CHECK(training.is_training());
  CHECK_FALSE(frozen.is_training());
}

TEST_CASE("a frozen layer passes gradients on, and does not change") {
  SmallNet net;
  net.block.fc2.set_requires_grad(false);
  const TensorMap before = snapshot(net.state_dict());
  train::AdamW adamw(net.parameters());
  train::Trainer(net, adamw, amp::Policy::bf16()).step([&] { return net.random_loss(); });
  CHECK(differing(before, net.state_dict()) == "block.fc1.bias, block.fc1.weight, head.bias, head.weight");
}

TEST_CASE("a cast layer runs narrow inside an fp32 model, until a guard says otherwise") {
  SmallNet net;
  net.block.to(DType::bf16);
  std::vector<std::string> seen;
  const ForwardHook hook(net, [&](const OpEvent& event) { seen.push_back(to_string(event.output.dtype())); });
  net(ones({1, 4}));
  CHECK(join(seen) == "bf16, bf16, bf16, bf16, f32");
  const amp::Autocast autocast(amp::Policy::fp16());
  CHECK(net.block(ones({1, 4})).dtype() == DType::f16);
}

TEST_CASE("a hook sees its own layer and those inside it, while it lives") {
  SmallNet net;
  std::vector<std::string> seen;
  {
    const ForwardHook hook(net.block, [&](const OpEvent& event) {
      seen.push_back(concat(event.scope->path(), " ", event.op.name()));
    });
    net.random_loss();
  }
  net.random_loss();
  CHECK(join(seen) == "block.fc1 linear, block gelu, block.fc2 linear");
}

TEST_CASE("models that differ cannot share parameters") {
  nn::Linear layer(2, 3);
  check_error([&] { layer.share_parameters(nn::Linear(4, 3)); },
              "only one of the models has weight of shape");
  check_error([&] { layer.share_parameters(nn::Linear(2, 3, {.bias = false})); }, "bias");
  CHECK(layer.weight.shape() == Shape{3, 2});
}

TEST_CASE("every layer that takes an activation takes GELU") {
  constexpr Activation fused = Activation::gelu;
  const Tensor x = randn({2, 3, 4, 4}), weight = randn({5, 4}), filters = randn({2, 3, 2, 2});
  CHECK(identical(linear(x, weight, {}, fused), gelu(linear(x, weight))));
  CHECK(identical(conv2d(x, filters, {}, {.stride = 2, .activation = fused}),
                  gelu(conv2d(x, filters, {}, {.stride = 2}))));
  CHECK(identical(layer_norm(x, {4}, {}, {}, {0.5, fused}), gelu(layer_norm(x, {4}, {}, {}, {0.5}))));
  CHECK(largest_difference(nn::BatchNorm(3, {.activation = fused})(x), gelu(nn::BatchNorm(3)(x))) < 1e-6);
  check_error([&] { ops::matmul(x, x, DType::f32, {.activation = fused}); },
              "matmul: this kernel has no GELU");
}

TEST_CASE("a norm with no ReLU passes the gradient of an infinite value on") {
  for (const Activation activation : {Activation::none, Activation::gelu}) {
    Parameter bias(zeros({1}));
    Tape tape;
    const Tensor x = Tensor::from(Floats{-INFINITY, 1}, {2, 1});
    tape.backward(batch_norm(x, zeros({1}), ones({1}), {}, bias, {.activation = activation}), ones({2, 1}));
    CHECK((activation == Activation::none ? bias.grad().item() == 2 : std::isnan(bias.grad().item())));
  }
}
