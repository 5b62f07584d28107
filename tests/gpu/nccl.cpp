#ifdef WITH_NCCL

#include "ranks/transport.h"
#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

// One card holds only one rank, for which NCCL launches no collective. So this shows that the library loads
// and takes our calls in the middle of a graph, and nothing about sums across GPUs or their order among
// kernels.
TEST_CASE("NCCL starts with one rank, and a reduction between two graphs leaves its values alone") {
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
