// What the choice among cuDNN's engines must keep. The op table has the values of many more shapes.

#include "support/models.h"

#include "mantissa/ops/elementwise.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

struct TimedEngines {
  TimedEngines() { set_deterministic(false); }
  ~TimedEngines() { set_deterministic(true); }
};

Tensor channels_last_ones(const Shape& shape, DType dtype) {
  return ops::packed(ones(shape, {dtype, Device::cuda}), channels_last(), dtype);
}

}  // namespace

TEST_CASE("a convolution adds its bias before it rounds, in the same launch") {
  // The sum 2049 would round to 2048 in f16, and so would 2048 + 1.
  Floats pixels(8, 256);
  pixels[0] = 257;
  const Tensor x = cast(tensor(pixels, {1, 8, 1, 1}), DType::f16);
  const Tensor weight = channels_last_ones({8, 8, 1, 1}, DType::f16), bias = ones({8}, x.options());
  const int64_t before = device_stats(Device::cuda).launches;
  const Tensor y = conv2d(x, weight, bias);
  if (has_native_tf32(Device::cuda)) CHECK(device_stats(Device::cuda).launches == before + 1);
  CHECK(y.to_vector() == Floats(8, 2050));
}

TEST_CASE("a convolution's ReLU keeps NaN") {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    const Tensor x = full({2, 8, 4, 4}, NAN, {dtype, Device::cuda});
    const Tensor y = conv2d(x, channels_last_ones({8, 8, 3, 3}, dtype), ones({8}, x.options()),
                            {.activation = Activation::relu});
    CHECK(sum(y == y).item<int64_t>() == 0);
  }
}

TEST_CASE("engines are tried and timed after the commands that wait, and disturb none of them") {
  const auto run_on = [](Device where, int64_t size) {
    manual_seed(0);
    // Small whole numbers, whose sums are exact in any order.
    const Parameter x(randint(-2, 3, {2, 8, size, 5}, {DType::f32}).detach_to(where));
    const Parameter weight(randint(-2, 3, {8, 8, 3, 3}, {DType::f32}).detach_to(where));
    Tensor y;
    run_as_graph(where, [&] {
      Tape tape;
      y = conv2d(conv2d(x * 2, weight, {}, {.padding = 1}) + 1, weight);
      tape.backward(sum(y));
    });
    return cat({flatten(y), flatten(x.grad()), flatten(weight.grad())});
  };
  CHECK(identical(run_on(Device::cuda, 11), run_on(Device::cpu, 11)));
  const TimedEngines timed;
  CHECK(identical(run_on(Device::cuda, 13), run_on(Device::cpu, 13)));
}
