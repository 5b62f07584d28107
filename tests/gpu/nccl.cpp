#ifdef WITH_NCCL

#include "ranks/transport.h"
#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

// One card can hold only one rank, whose sums are its own values.
TEST_CASE("NCCL starts, and its reductions take their turn between graphs") {
  const Tensor values = here(arange(1 << 16, {DType::f32}));
  for (int step = 0; step < 4; ++step) {
    Tensor result;
    run_as_graph(Device::cuda, [&] {
      const Tensor doubled = values + values;
      train::nccl::begin_reduction(doubled, train::Combine::sum);
      train::nccl::finish_reductions();
      result = doubled - values;
    });
    CHECK(identical(result, values));
  }
}

#endif
