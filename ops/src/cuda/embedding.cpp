#include "cuda/kernels/embedding.h"

#include "cuda/queue.h"

namespace mantissa::ops::cuda {
namespace {

TableIndices indices_into(const Tensor& table, const Tensor& indices) {
  return {data_of<int64_t>(indices), indices.numel(), table.size(0), table.size(1)};
}

void raise_bad_index(const mantissa::detail::IndexFault& fault) {
  throw_bad_index(fault.index, fault.position, fault.bound);
}

}  // namespace

void embedding(const Tensor& table, const Tensor& indices, Tensor& result) {
  for_each(result.numel(), Embed{indices_into(table, indices), reader(table, {0, 1}),
                                 writer(result, Axes::iota(result.rank())),
                                 &gpu().properties().signals_on_device->fault, raise_bad_index});
}

void embedding_backward(const Tensor& grad, const Tensor& indices, int64_t frozen_row, Tensor& result) {
  const TableIndices list = indices_into(result, indices);
  Tensor storage = Tensor::empty({list.count, 2}, indices.options());
  auto* links = static_cast<ChainIndices::Link*>(mutable_address_of(storage));
  for_each_team(list.count, team_for(list.count), ChainIndices{list, links});
  for_each(grad.numel(), SumChains{list, links, frozen_row, reader(grad, Axes::iota(grad.rank())),
                                   mutable_data_of<float>(result)});
}

}  // namespace mantissa::ops::cuda
