#include "cuda/copies.h"

#include "cuda/kernels/copies.h"
#include "cuda/vendors/tensor_cores.h"
#include "cuda/views/choice.h"

namespace mantissa::ops::cuda {
namespace {

/// Calls `use` with the unsigned integer of the dtype's size, which is at most 4.
template <class Use>
void with_bits(DType dtype, Use use) {
  if (size_of(dtype) == 1) return use(uint8_t{});
  return size_of(dtype) == 2 ? use(uint16_t{}) : use(uint32_t{});
}

bool is_whole_packs(int64_t size, DType dtype) {
  return size_of(dtype) <= 4 && size * size_of(dtype) % access_bytes == 0;
}

void pad_in_order(const Tensor& source, Tensor& result) {
  const Axes order = result.memory_order();
  if (!is_whole_packs(result.size(order.back()), result.dtype()) || !lies_in_packs(result, order) ||
      !is_within_32_bits(source)) {
    copy(number(0), result);
    return copy(source, corner(result, source.shape()));
  }
  with_bits(result.dtype(), [&]<class Bits>(Bits) {
    Pad<Bits> kernel{
        static_cast<const Bits*>(address_of(source)), {mutable_address_of(result)}, {1, 1, 1, 1}};
    for (int place = 0; place < order.size(); ++place) {
      const int64_t axis = order[order.size() - 1 - place];
      kernel.source_sizes[place] = static_cast<int32_t>(source.size(axis));
      kernel.source_strides[place] = static_cast<int32_t>(source.strides()[axis]);
      if (place < 3) kernel.result_sizes[place] = result.size(axis) / (place == 0 ? Packs<Bits>::width : 1);
    }
    for_each_thread(result.numel() / Packs<Bits>::width, kernel);
  });
}

/// In the result's order, such a source has the axes [matrices, columns, rows].
bool try_transposing(const Tensor& source, const MergedAxes& axes, Tensor& result) {
  const auto& [sizes, strides] = axes;
  if (sizes.size() > 3) return false;
  const int64_t rows = sizes.back(), columns = sizes[sizes.size() - 2];
  const bool is_stack = strides[sizes.size() - 2] == 1 && strides.back() == columns &&
                        (sizes.size() == 2 || strides[0] == rows * columns);
  // A smaller matrix would have more threads than elements.
  if (!is_stack || rows * columns < 32 || !is_whole_packs(rows, result.dtype()) ||
      !is_whole_packs(columns, result.dtype()) || alignment_of(source) < access_bytes)
    return false;
  with_bits(result.dtype(), [&]<class Bits>(Bits) {
    using Kernel = Transpose<Bits>;
    const int64_t patch_rows = divide_up(rows / Kernel::side, Kernel::patch_height);
    const int64_t patch_columns = divide_up(columns / Kernel::side, Kernel::patch_width);
    const int64_t patches = result.numel() / (rows * columns) * patch_rows * patch_columns;
    for_each_thread(patches * Kernel::patch_width * Kernel::patch_height,
                    Kernel{{const_cast<void*>(address_of(source))},
                           {mutable_address_of(result)},
                           rows / Kernel::side,
                           columns / Kernel::side,
                           patch_rows,
                           patch_columns});
  });
  return true;
}

/// For rows that no view can take in packs, as the logits of an odd vocabulary are after a padded product.
bool try_cropping(const Tensor& source, const MergedAxes& axes, Tensor& result) {
  const int64_t length = axes.sizes.back(), width = access_bytes / size_of(result.dtype());
  if (axes.sizes.size() != 2 || axes.strides[1] != 1 || axes.strides[0] < length || length < width ||
      is_whole_packs(length, result.dtype()))
    return false;
  const int64_t gap = axes.strides[0] - length, packs = result.numel() / width, rest = result.numel() % width;
  with_bits(result.dtype(), [&]<class Bits>(Bits) {
    for_each_thread(
        packs,
        Crop<Bits>{static_cast<const Bits*>(address_of(source)), {mutable_address_of(result)}, length, gap});
  });
  if (rest > 0)
    map_into(Formula::identity, result.as_strided({rest}, {1}, packs * width),
             source.as_strided({rest}, {1}, packs * width + (axes.sizes[0] - 1) * gap));
  return true;
}

}  // namespace

bool try_rearranging(const Tensor& source, Tensor& result) {
  const Axes order = result.memory_order();
  if (source.dtype() != result.dtype() || size_of(result.dtype()) > 4 || source.is_packed(order) ||
      !lies_in_packs(result, order) || !is_within_32_bits(source))
    return false;
  const MergedAxes axes = merge_axes(source, order, source.shape());
  return axes.sizes.size() > 1 &&
         (try_transposing(source, axes, result) || try_cropping(source, axes, result));
}

void pad_into(const Tensor& source, Tensor& result) {
  if (source.shape() == result.shape()) return copy(source, result);
  const Tensor converted = cast(source, result.dtype());
  if (!is_8_bit(result.dtype()) || converted.memory_order() == result.memory_order())
    return pad_in_order(converted, result);
  // Gathering single bytes from far apart costs more than a second pass.
  Tensor upright = Tensor::empty(result.shape(), converted.memory_order(), result.options());
  pad_in_order(converted, upright);
  copy(upright, result);
}

}  // namespace mantissa::ops::cuda
