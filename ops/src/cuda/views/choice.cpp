#include "cuda/views/choice.h"

#include <algorithm>

#include "cuda/vendors/tensor_cores.h"

namespace mantissa::ops::cuda {
namespace {

using Kind = ViewChoice::Kind;

bool has_typed_packs(DType dtype) { return dtype == DType::f32 || is_16_bit(dtype); }

bool lies_in_mixed_packs(const Tensor& tensor, const Axes& order) {
  const auto [sizes, strides] = merge_axes(tensor, order, tensor.shape());
  if (sizes.size() > MixedPacks::most_axes || sizes.back() % MixedPacks::width != 0) return false;
  if (!is_within_32_bits(tensor)) return false;
  const auto is_whole_packs = [](int64_t stride) { return stride % MixedPacks::width == 0; };
  return strides.back() == 0 ||
         (strides.back() == 1 && std::all_of(strides.begin(), strides.end() - 1, is_whole_packs) &&
          (has_typed_packs(tensor.dtype()) || tensor.dtype() == DType::boolean) &&
          alignment_of(tensor) >= access_bytes);
}

/// The first tensor is defined.
bool all_lie_in_typed_packs(std::initializer_list<Tensor> tensors, const Axes& order) {
  const DType dtype = tensors.begin()->dtype();
  return has_typed_packs(dtype) && std::ranges::all_of(tensors, [&](const Tensor& tensor) {
           return !tensor.defined() || (tensor.dtype() == dtype && lies_in_packs(tensor, order));
         });
}

template <class Index, int MostInnerAxes>
void describe(const MergedAxes& axes, Strided<Index, MostInnerAxes>& layout) {
  layout.outermost_stride = static_cast<Index>(axes.strides[0]);
  layout.inner_axes = axes.sizes.size() - 1;
  std::reverse_copy(axes.sizes.begin() + 1, axes.sizes.end(), layout.sizes);
  std::reverse_copy(axes.strides.begin() + 1, axes.strides.end(), layout.strides);
}

}  // namespace

bool is_within_32_bits(const Tensor& tensor) {
  // With a margin, so that no index of a thread past the end can overflow.
  constexpr int64_t most = INT32_MAX - (1 << 16);
  int64_t reach = 1;
  for (int axis = 0; axis < tensor.rank(); ++axis)
    reach += (tensor.size(axis) - 1) * std::abs(tensor.strides()[axis]);
  return std::max(reach, tensor.numel()) <= most;
}

bool lies_in_packs(const Tensor& tensor, const Axes& order) {
  return tensor.is_packed(order) && is_within_32_bits(tensor) && alignment_of(tensor) >= access_bytes;
}

ViewChoice choose_view(std::initializer_list<Tensor> tensors, const Axes& order, int64_t run) {
  const DType dtype = tensors.begin()->dtype();
  if (run * size_of(dtype) % access_bytes == 0 && all_lie_in_typed_packs(tensors, order))
    return {Kind::packs, dtype};
  const auto fits = [&](const Tensor& tensor) {
    return !tensor.defined() || lies_in_mixed_packs(tensor, order);
  };
  return {run % MixedPacks::width == 0 && std::ranges::all_of(tensors, fits) ? Kind::mixed_packs
                                                                             : Kind::elements};
}

ViewChoice choose_row_view(std::initializer_list<Tensor> tensors, const Axes& order, int64_t length) {
  constexpr int64_t shortest_ragged_row = 64;
  if (length >= shortest_ragged_row && all_lie_in_typed_packs(tensors, order))
    return {Kind::packs, tensors.begin()->dtype()};
  return choose_view(tensors, order, length);
}

void lay_out(const Tensor& tensor, const Axes& order, Elements& view) {
  view.dtype = tensor.dtype();
  describe(merge_axes(tensor, order, tensor.shape()), view.layout);
}

void lay_out(const Tensor& tensor, const Axes& order, MixedPacks& view) {
  MergedAxes axes = merge_axes(tensor, order, tensor.shape());
  view.dtype = tensor.dtype();
  view.is_broadcast = axes.strides.back() == 0;
  axes.sizes.back() /= MixedPacks::width;
  for (int axis = 0; !view.is_broadcast && axis + 1 < axes.sizes.size(); ++axis)
    axes.strides[axis] /= MixedPacks::width;
  describe(axes, view.layout);
}

Tensor aligned(const Tensor& tensor) {
  return tensor.defined() && alignment_of(tensor) < access_bytes ? clone(tensor) : tensor;
}

}  // namespace mantissa::ops::cuda
