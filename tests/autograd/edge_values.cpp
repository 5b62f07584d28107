// What the op table's smooth and moderate inputs do not reach.

#include "support/checks.h"

#include "mantissa/autograd/grad.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

Floats slopes_of(const std::function<Tensor(const Tensor&)>& function, const Floats& values) {
  const Tape tape;
  const Tensor x = watch(tensor(values));
  return grad(sum(function(x)), x).to_vector();
}

std::vector<int64_t> whole(const Tensor& values) { return values.to_vector<int64_t>(); }

}  // namespace

TEST_CASE("ties round to even, and a remainder has its divisor's sign") {
  CHECK(round(tensor({0.5, 1.5, 2.5, -2.5})).to_vector() == Floats{0, 2, 2, -2});
  CHECK(remainder(tensor({7, -7, 7, -7, 1e10}), tensor({3, 3, -3, -3, 7})).to_vector() ==
        Floats{1, 2, -2, -1, 4});
  CHECK(whole(remainder(labels({-7, 7, 5, INT64_MIN}), labels({3, -3, 0, -1}))) ==
        std::vector<int64_t>{2, -2, 0, 0});
  CHECK(floor(labels({(int64_t{1} << 60) + 1})).item<int64_t>() == (int64_t{1} << 60) + 1);
}

TEST_CASE("activations and losses keep finite values and slopes at extreme logits") {
  CHECK(slopes_of(silu, {-1e30F, 1e30F}) == Floats{0, 1});
  CHECK(slopes_of(gelu_tanh, {-1e30F, 1e30F}) == Floats{0, 1});
  CHECK(slopes_of([](const Tensor& x) { return softplus(x, 1, 1e9); }, {-1e30F, 0, 1e30F}) ==
        Floats{0, 0.5, 1});
  const auto binary = [](const Tensor& x) {
    return binary_cross_entropy_with_logits(x, tensor({1, 0, 1}), {.reduction = Reduction::none});
  };
  CHECK(binary(tensor({-1e30F, 1e30F, 200})).to_vector() == Floats{1e30F, 1e30F, 0});
  CHECK(slopes_of(binary, {-1e30F, 1e30F, 0}) == Floats{-1, 1, -0.5});
}

TEST_CASE("a class that is masked, and whose target is zero, adds nothing to a loss") {
  const Tensor targets = tensor({0.5, 0, 0.5});
  const auto soft = [&](const Tensor& x) { return cross_entropy(x, targets); };
  const auto divergence = [&](const Tensor& x) { return kl_div(log_softmax(x, 0), targets); };
  const Floats logits{1, -INFINITY, 1};
  CHECK(soft(tensor(logits)).item() == doctest::Approx(std::log(2)));
  CHECK(divergence(tensor(logits)).item() == doctest::Approx(0));
  for (const float slope : slopes_of(soft, logits)) CHECK(std::abs(slope) < 1e-6);
  for (const float slope : slopes_of(divergence, logits)) CHECK(std::abs(slope) < 1e-6);
}

TEST_CASE("a finite mask stays finite in 16 bits") {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const Tensor x = cast(tensor({1, 2}), dtype);
    CHECK(softmax(masked_fill(x, x > 0, -3.4e38), 0).to_vector() == Floats{0.5, 0.5});
    CHECK(masked_fill(x, x > 1, -INFINITY).to_vector() == Floats{1, -INFINITY});
  }
}

TEST_CASE("linspace meets both ends, and results may be oblong or empty") {
  CHECK(linspace(0, 1, 5).to_vector() == Floats{0, 0.25, 0.5, 0.75, 1});
  CHECK(linspace(3, 9, 1).to_vector() == Floats{3});
  CHECK(linspace(0.1, 0.7, 1000).to_vector().back() == 0.7F);
  CHECK(whole(linspace(0, 49, 50, {DType::i64})) == whole(arange(50)));
  CHECK(eye(2, 3).to_vector() == Floats{1, 0, 0, 0, 1, 0});
  CHECK(eye(0).numel() == 0);
  CHECK(topk(eye(3), 0).values.shape() == Shape{3, 0});
  CHECK(whole(one_hot(labels({2, 0}))) == std::vector<int64_t>{0, 0, 1, 1, 0, 0});
}

TEST_CASE("randperm gives every order alike, and follows the seed") {
  manual_seed(1);
  const Tensor order = randperm(100);
  CHECK(identical(sort(order).values, arange(100)));
  manual_seed(1);
  CHECK(identical(randperm(100), order));
  std::map<std::vector<int64_t>, int> counts;
  for (int draw = 0; draw < 1200; ++draw) ++counts[whole(randperm(3))];
  CHECK(counts.size() == 6);
  for (const auto& entry : counts) CHECK(std::abs(entry.second - 200) < 50);
  check_error([] { randperm(300, {DType::u8}); }, "randperm: u8 holds every whole number only up to 255");
}

TEST_CASE("multinomial draws in proportion, and never a weight of zero") {
  manual_seed(2);
  const Tensor weights = tensor({0, 1, 0, 3, 4, 0});
  const auto check_shares = [](const Tensor& drawn, const Floats& expected) {
    const Tensor shares = mean(one_hot(flatten(drawn), 6), 0);
    CHECK(largest_difference(shares, tensor(expected)) < 0.02);
    CHECK(identical(shares == 0, tensor(expected) == 0));
  };
  check_shares(multinomial(weights, 8000, /*replacement=*/true), {0, 0.125, 0, 0.375, 0.5, 0});
  const Tensor pairs = multinomial(broadcast_to(weights, {8000, 6}), 2);
  CHECK(all(select(pairs, 1, 0) != select(pairs, 1, 1)).item<bool>());
  check_shares(select(pairs, 1, 0), {0, 0.125, 0, 0.375, 0.5, 0});
  check_shares(select(pairs, 1, 1), {0, 0.375F / 5 + 0.5F / 4, 0, 0.125F * 3 / 7 + 0.5F * 3 / 4,
                                     0.125F * 4 / 7 + 0.375F * 4 / 5, 0});
}
