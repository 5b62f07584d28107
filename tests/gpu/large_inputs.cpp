// The paths that only sizes beyond the op table's take, against the CPU.

#include "support/models.h"

#include "mantissa/ops/elementwise.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// Small whole numbers, whose sums are exact in any order.
Tensor digits(const Shape& shape, DType dtype) { return randint(-2, 3, shape, {dtype}); }

}  // namespace

TEST_CASE("a large product of awkward sizes is padded, and the padding is invisible") {
  const Tensor x = digits({515, 403}, DType::f16);
  const Tensor weight = digits({331, 403}, DType::f16);
  const Tensor bias = digits({331}, DType::f16);
  Tensor output;
  const auto plan =
      amp::trace_plan([&] { output = linear(here(x), here(weight), here(bias), Activation::relu); });
  CHECK(plan.at(0).kernel == "cuBLASLt, padded");
  CHECK(identical(output, linear(x, weight, bias, Activation::relu)));

  const Tensor by_columns = transpose(x, 0, 1);
  const Tensor other = digits({515, 331}, DType::f16);
  CHECK(identical(matmul(here(by_columns), here(other)), matmul(by_columns, other)));
}

TEST_CASE("views that start at any address reach the libraries aligned as promised") {
  const auto run = [](const Tensor& numbers, int64_t start) {
    const Tensor images = permute(reshape(slice(numbers, 0, start, start + 64), {1, 2, 4, 8}), {0, 3, 1, 2});
    const Tensor square = reshape(slice(numbers, 0, start, start + 64), {8, 8});
    const Tensor bias = slice(numbers, 0, start, start + 8);
    return cat({flatten(linear(square, square, bias)),
                flatten(conv2d(images, reshape(square, {8, 8, 1, 1}), bias))});
  };
  const Tensor numbers = digits({80}, DType::f16);
  for (const int64_t start : {0, 1, 4, 8}) CHECK(identical(run(here(numbers), start), run(numbers, start)));
}

TEST_CASE("reductions that take two passes, or a thread for each column, match") {
  for (const DType dtype : {DType::f32, DType::i32}) {
    const Tensor x = digits({20'011, 53}, dtype);
    const Tensor on_gpu = here(x);
    CHECK(identical(sum(on_gpu, 0), sum(x, 0)));
    CHECK(identical(sum(on_gpu), sum(x)));
    CHECK(identical(amin(on_gpu * 3, 0), amin(x * 3, 0)));
    CHECK(identical(argmax(on_gpu, 0), argmax(x, 0)));
    CHECK(largest_difference(mean(on_gpu, 0), mean(x, 0)) < 1e-7);
  }
}

TEST_CASE("sorting lanes of several runs is stable") {
  for (const DType dtype : {DType::f32, DType::i32}) {
    const Tensor x = randint(-40, 40, {3, 1100}, {dtype});
    for (const bool descending : {false, true})
      CHECK(identical(sort(here(x), 1, descending).indices, sort(x, 1, descending).indices));
  }
}

TEST_CASE("more shapes than the plan cache holds") {
  Tensor total = tensor({0});
  run_as_graph(Device::cuda, [&] {
    const Tensor row = ones({2100}, {DType::f32, Device::cuda});
    for (int64_t size = 1; size <= 2100; ++size)
      total = total + matmul(slice(row, 0, 0, size), slice(row, 0, 0, size));
  });
  CHECK(total.item() == 2100.0 * 2101 / 2);
}

TEST_CASE("more parameters than one launch takes") {
  const auto train_on = [](Device where) {
    manual_seed(0);
    std::vector<Parameter> parameters;
    for (int64_t size = 0; size < 170; ++size) parameters.emplace_back(randn({size * 30}).detach_to(where));
    train::AdamW adamw(parameters, {.lr = 0.1});
    for (Parameter& parameter : parameters) parameter.set_grad(randn(parameter.shape()));
    const float norm = adamw.step({.max_grad_norm = 1}).grad_norm();
    return cat({parameters.begin(), parameters.end()}) + norm / 1000;
  };
  CHECK(largest_difference(train_on(Device::cuda), train_on(Device::cpu)) < 2e-6);
}

TEST_CASE("both devices draw the same numbers") {
  const auto draw_on = [](Device where) {
    manual_seed(5);
    return cat({rand({999}, {DType::f32, where}), randint(0, 1000, {999}, {DType::f32, where}),
                randn({999}, {DType::f32, where})});
  };
  CHECK(largest_difference(draw_on(Device::cuda), draw_on(Device::cpu)) < 1e-5);
}

TEST_CASE("more buffers than one launch takes are put back by a skipped step, and kept by one that counts") {
  struct Counters : nn::Module<Counters> {
    Counters() {
      for (int64_t i = 0; i < 140; ++i)
        all.push_back(add_buffer(concat("counter", i),
                                 here(zeros({1 + i * 9}, {i % 2 == 0 ? DType::f32 : DType::u8}))));
    }
    Tensor forward(const Tensor& x) {
      for (const Tensor& counter : all) ops::map_into(ops::Formula::add, counter, counter, ops::number(1));
      return x * weight;
    }
    std::vector<Tensor> all;
    Parameter& weight = add_parameter("weight", tensor({1}));
  } net;
  train::Sgd sgd(net.parameters());
  train::Trainer trainer(net, sgd);
  for (const float x : {1.0F, NAN, 1.0F}) trainer.step([&] { return sum(net(tensor({x}))); });
  for (const Tensor& counter : net.all)
    CHECK(identical(counter, full(counter.shape(), 2, {counter.dtype()})));
}
