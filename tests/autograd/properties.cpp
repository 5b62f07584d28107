#include "support/random_views.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {
/// Whole numbers, so that sums are exact in any order.
Tensor small_numbers(const Shape& shape) { return cast(randint(-8, 9, shape), DType::f32); }
}  // namespace

TEST_CASE("any chain of views reads, and sends its gradient to, the right elements") {
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    manual_seed(seed);
    const Parameter source(small_numbers(random_shape(4, seed % 10 == 0 ? 0 : 1)));
    Tape tape;
    const auto [view, positions] = random_view_of(source);
    const Tensor weights = small_numbers(view.shape());
    tape.backward(sum(view * weights));

    const Floats values = source.to_vector(), shares = weights.to_vector();
    Floats expected, gradient(values.size());
    for (size_t i = 0; i < positions.size(); ++i) {
      expected.push_back(values[positions[i]]);
      gradient[positions[i]] += shares[i];
    }
    REQUIRE(view.to_vector() == expected);
    REQUIRE(source.grad().to_vector() == gradient);
  }
}

TEST_CASE("any two shapes that broadcast give each pair's product, and sum its gradient") {
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    manual_seed(seed);
    const Shape whole = random_shape(5, seed % 10 == 0 ? 0 : 1);
    const auto part_of_whole = [&] {
      Shape shape = whole.slice(static_cast<int>(pick(0, whole.size())), whole.size());
      for (int axis = 0; axis < shape.size(); ++axis) shape[axis] = pick(0, 2) == 0 ? 1 : shape[axis];
      return Parameter(small_numbers(shape));
    };
    const Parameter left = part_of_whole(), right = part_of_whole();
    Tape tape;
    const Tensor product = left * right;
    TrackedView from_left(left), from_right(right);
    from_left.broadcast(product.shape());
    from_right.broadcast(product.shape());
    tape.backward(sum(product));

    const Floats a = left.to_vector(), b = right.to_vector();
    Floats expected, left_gradient(a.size()), right_gradient(b.size());
    for (int64_t i = 0; i < product.numel(); ++i) {
      const int64_t at_left = from_left.positions[i], at_right = from_right.positions[i];
      expected.push_back(a[at_left] * b[at_right]);
      left_gradient[at_left] += b[at_right];
      right_gradient[at_right] += a[at_left];
    }
    REQUIRE(product.to_vector() == expected);
    REQUIRE(left.grad().to_vector() == left_gradient);
    REQUIRE(right.grad().to_vector() == right_gradient);
  }
}
