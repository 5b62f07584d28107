#include "cuda/kernels/elementwise.h"

#include "cuda/queue.h"

namespace mantissa::ops::cuda {
namespace {

template <class T>
void set_scalar(const void* value, Tensor& result) {
  for_each(1, SetScalar<T>{mutable_data_of<T>(result), *static_cast<const T*>(value)});
}

template <class T>
void map_as(Formula formula, const Operands& operands, Tensor& result) {
  const Axes order = result.memory_order();
  const auto operand = [&](size_t i) {
    return operands[i] != nullptr ? reader(*operands[i], order, result.shape()) : Elements();
  };
  for_each(result.numel(), Map<T>{formula, writer(result, order), operand(0), operand(1), operand(2)});
}

}  // namespace

void write_scalar(const void* value, Tensor& result) {
  (result.dtype() == DType::f32 ? set_scalar<float> : set_scalar<int64_t>)(value, result);
}

void map(Formula formula, const Operands& operands, Tensor& result) {
  (runs_in_integers(formula, operands) ? map_as<int64_t> : map_as<float>)(formula, operands, result);
}

void fill_indices(Tensor& result) { for_each(result.numel(), FillIndices{mutable_data_of<int64_t>(result)}); }

void dropout(const Tensor& input, const Axes& order, const DropoutMask& mask, Tensor& result) {
  const std::lock_guard lock(gpu().mutex);
  for_each(result.numel(), Dropout{stage(mask), reader(input, order), writer(result, order)});
}

void fill_random(Distribution distribution, const RandomSequence& sequence, uint64_t bound, Tensor& result) {
  const std::lock_guard lock(gpu().mutex);
  for_each(result.numel(), FillRandom{stage(sequence), distribution, bound, mutable_address_of(result)});
}

}  // namespace mantissa::ops::cuda
