#include "support/checks.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("sorting puts NaN last, and keeps the order of zeros and of large integers") {
  const Tensor x = tensor({NAN, 0, INFINITY, -0.0F, -1, -NAN, -INFINITY});
  CHECK(sort(x).indices.to_vector() == Floats{6, 4, 1, 3, 2, 0, 5});
  CHECK(sort(x, 0, /*descending=*/true).indices.to_vector() == Floats{0, 5, 2, 1, 3, 4, 6});
  const std::vector<int64_t> sorted{INT64_MIN, INT64_MAX - 1, INT64_MAX};
  CHECK(sort(labels({INT64_MAX, INT64_MIN, INT64_MAX - 1})).values.to_vector<int64_t>() == sorted);
}

TEST_CASE("scatter_add sums in the order of the index, on any device and number of threads") {
  manual_seed(0);
  const Tensor terms = exp(8 * randn({40, 700})), index = randint(0, 5, terms.shape());
  const Floats values = terms.to_vector();
  const std::vector<int64_t> places = index.to_vector<int64_t>();
  Floats expected(200);
  for (size_t i = 0; i < values.size(); ++i) expected[i / 700 * 5 + places[i]] += values[i];
  for (const int count : {1, 3}) {
    const ThreadCount threads(count);
    CHECK(scatter_add(here(zeros({40, 5})), 1, here(index), here(terms)).to_vector() == expected);
  }
}

TEST_CASE("integers wrap around in scatter_add, as they do in other sums") {
  const Tensor largest = labels({INT64_MAX}), one = labels({1});
  for (const Tensor& total :
       {scatter_add(largest, 0, labels({0}), one), largest + one, sum(cat({largest, one}))})
    CHECK(total.item<int64_t>() == INT64_MIN);
}
