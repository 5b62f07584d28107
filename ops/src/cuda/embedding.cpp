#include "cuda/kernels/embedding.h"

#include "cuda/views/choice.h"

#include "mantissa/ops/indexing.h"

namespace mantissa::ops::cuda {
namespace {

void raise_bad_index(const mantissa::detail::IndexFault& fault) {
  throw_bad_index(fault.index, fault.position, fault.bound);
}

}  // namespace

void embedding(const Tensor& table, const Tensor& indices, Tensor& result) {
  const int64_t width = table.size(1);
  Tensor rows = ops::reshape(result, {-1, width});
  with_unmixed_view(choose_view({rows, table}, {0, 1}, width), [&]<class View>(View) {
    for_each_thread(rows.numel() / View::width, Embed<View>{{data_of<int64_t>(indices), table.size(0)},
                                                            width / View::width,
                                                            reader<View>(table, {0, 1}),
                                                            writer<View>(rows, {0, 1}),
                                                            bad_index_report(raise_bad_index)});
  });
}

void embedding_backward(const Tensor& grad, const Tensor& indices, int64_t frozen_row, Tensor& result) {
  const int64_t count = indices.numel(), width = result.size(1);
  const Tensor sorted = ops::argsort(ops::reshape(indices, {count}), 0, /*descending=*/false);
  const Axes order = Axes::iota(grad.rank());
  with_unmixed_view(
      is_within_32_bits(result) ? choose_view({grad}, order, width) : ViewChoice(), [&]<class View>(View) {
        const int64_t columns = width / View::width, stretches = divide_up(count, SumRuns<View>::stretch);
        Tensor carried = Tensor::empty({stretches, width}, result.options());
        SumRuns<View> kernel{{data_of<int64_t>(indices), result.size(0)},
                             data_of<int64_t>(sorted),
                             count,
                             columns,
                             frozen_row,
                             reader<View>(grad, order),
                             {mutable_address_of(carried)}};
        if (stretches > 1) for_each_thread(stretches * columns, kernel);
        kernel.result = {mutable_address_of(result)};
        for_each_thread(count * columns, kernel);
      });
}

}  // namespace mantissa::ops::cuda
