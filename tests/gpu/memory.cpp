#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("a tensor larger than all the pinned buffers arrives whole") {
  const Tensor values = arange(1'500'000);
  CHECK(identical(values.detach_to(Device::cuda), values));
}

TEST_CASE("an upload has its values when the call returns") {
  Tensor host = Tensor::from<float>({1});
  const Tensor first = host.detach_to(Device::cuda);
  *host.mutable_data<float>() = 2;
  CHECK(first.item() == 1);
}

TEST_CASE("running out of memory names the size asked for and the size free, and the GPU goes on") {
  const auto too_much = [] { Tensor::empty({max_elements}, {DType::u8, Device::cuda}); };
  check_error(too_much, "out of GPU memory, with ");
  check_error(too_much, " bytes free: asked for 1099511627776 bytes");
  CHECK(sum(tensor({1, 2})).item() == 3);
}

TEST_CASE("emptying the cache waits for the kernels that still use it") {
  Tensor total;
  run_as_graph(Device::cuda, [&] {
    total = sum(ones({5000}, {DType::f32, Device::cuda}) * 2);
    empty_cache(Device::cuda);
  });
  CHECK(memory_stats(Device::cuda).cached_bytes == 0);
  CHECK(total.item() == 10'000);
}

TEST_CASE("printing names the device") {
  CHECK(to_string(tensor({1, 2})) == "tensor([1, 2], shape=[2], dtype=f32, device=cuda)");
}

TEST_CASE("a gradient returns to its parameter's device") {
  const Parameter w(Tensor::from<float>({3}));
  Tape tape;
  tape.backward(to_device(w, Device::cuda) * 2);
  CHECK(w.grad().device() == Device::cpu);
  CHECK(w.grad().item() == 2);
}

TEST_CASE("mixing devices is an error that says what to move") {
  check_error([] { add(tensor({1}), ones({1})); },
              "different devices, cuda and cpu; move one with to_device()");

  nn::Linear layer(1, 1);
  train::Sgd early(layer.parameters());
  layer.set_device(Device::cuda);
  Tape tape;
  const Tensor loss = layer(one_by_one(1));
  check_error([&] { amp::LossScaler().backward(tape, loss); }, "the LossScaler was made for cpu");
  tape.backward(loss);
  check_error([&] { early.step(); }, "move the whole model before making its optimiser");
}
