// What the op table's small cases cannot reach.

#include "support/checks.h"

#include "mantissa/ops/creation.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("a long sum keeps its small terms") {
  CHECK(sum(here(full({1 << 22}, 0.1))).item() == doctest::Approx(0.1 * (1 << 22)).epsilon(1e-6));
  CHECK(mean(here(full({1 << 20, 2}, 0.1)), 0).to_vector()[1] == doctest::Approx(0.1).epsilon(1e-5));
}

TEST_CASE("a pooling window of more than 256 places finds its maximum") {
  const Parameter image(reshape(here(arange(400, {})), {1, 1, 20, 20}));
  Tape tape;
  const Tensor pooled = max_pool2d(image, 20);
  tape.backward(pooled);
  CHECK(pooled.item() == 399);
  CHECK(argmax(image.grad()).item() == 399);
  CHECK(sum(image.grad()).item() == 1);
}

TEST_CASE("work that is split among threads gives one thread's answer") {
  const Tensor images = here(randn({37, 3, 20, 20}));
  const Tensor filters = here(randn({6, 3, 5, 5}));
  const auto gradients = [&](int threads) {
    const ThreadCount thread_count(threads);
    const Parameter x(images);
    const Parameter w(filters);
    Tape tape;
    tape.backward(mean(log_softmax(flatten(gelu(max_pool2d(conv2d(x, w), 2)), 1), 1)));
    return cat({flatten(x.grad()), flatten(w.grad())});
  };
  const Tensor serial = gradients(1);
  for (const int threads : {2, 5}) {
    const Tensor parallel = gradients(threads);
    CHECK(largest_difference(parallel, serial) < 1e-5 * amax(abs(serial)).item());
    CHECK(identical(gradients(threads), parallel));
  }
}
