#include <algorithm>

#include "cuda/kernels/batch.h"
#include "cuda/kernels/pooling.h"
#include "cuda/kernels/resampling.h"
#include "cuda/views/choice.h"

namespace mantissa::ops::cuda {
namespace {

template <class View>
PoolGeometry<typename View::Index> geometry_of(const Tensor& full, const Tensor& pooled,
                                               const Window& window) {
  return {full.size(1) / View::width,
          {full.size(2), pooled.size(2), window.stride.height, window.kernel.height, window.padding.height},
          {full.size(3), pooled.size(3), window.stride.width, window.kernel.width, window.padding.width}};
}

/// Launches a kernel of either pass, which reads `source`. Without `winners` it is that of the mean.
template <template <class, bool> class Kernel>
void launch_pooling(const Tensor& full, const Tensor& pooled, const Window& window, const Tensor& source,
                    Tensor& result, const Tensor& winners) {
  constexpr int64_t longest_fast_step = 1 << 12;
  const Axes order = channels_last();
  const bool is_small = std::max(window.stride.height, window.stride.width) <= longest_fast_step &&
                        std::max(window.kernel.height, window.kernel.width) <= longest_fast_step &&
                        (!winners.defined() || winners.dtype() == DType::u8);
  with_unmixed_view(
      is_small ? choose_view({result, source}, order, full.size(1)) : ViewChoice(), [&]<class View>(View) {
        const auto launch = [&]<class Chosen>(Chosen) {
          for_each_thread(result.numel() / View::width,
                          Chosen{geometry_of<View>(full, pooled, window), reader<View>(source, order),
                                 writer<View>(result, order), reader<Winners<View>>(winners, order)});
        };
        winners.defined() ? launch(Kernel<View, true>()) : launch(Kernel<View, false>());
      });
}

}  // namespace

void max_pool2d(const Tensor& input, const Window& window, MaxPooled& result) {
  launch_pooling<Pool>(input, result.output, window, input, result.output, result.winners);
}

void avg_pool2d(const Tensor& input, const Window& window, Tensor& result) {
  launch_pooling<Pool>(input, result, window, input, result, /*winners=*/{});
}

void max_pool2d_backward(const Tensor& grad, const Tensor& winners, const Window& window, Tensor& result) {
  launch_pooling<PoolBackward>(result, grad, window, grad, result, winners);
}

void avg_pool2d_backward(const Tensor& grad, const Window& window, Tensor& result) {
  max_pool2d_backward(grad, /*winners=*/{}, window, result);
}

void resample(const Tensor& input, const AxisMap& rows, const AxisMap& columns, Tensor& result) {
  for_each(result.numel(), Resample{reader(input, channels_last()), writer(result, channels_last()), rows,
                                    columns, input.size(1)});
}

void assemble_batch(const ImageSource& source, const Tensor& samples, const Augmentation& augmentation,
                    Batch& batch) {
  AssembleBatch kernel{.images = data_of<uint8_t>(source.images),
                       .labels = data_of<int64_t>(source.labels),
                       .samples = data_of<int64_t>(samples),
                       .pixel_values = data_of<float>(source.pixel_values),
                       .label_stride = source.labels.strides()[0],
                       .channels = source.images.size(1),
                       .height = source.images.size(2),
                       .width = source.images.size(3),
                       .shifts = augmentation.shifts,
                       .flips = augmentation.flips,
                       .most_shift = augmentation.most_shift,
                       .down = augmentation.common.down,
                       .right = augmentation.common.right,
                       .flip = augmentation.flip,
                       .reflects_edges = augmentation.reflects_edges,
                       .mirrored = augmentation.common.mirrored,
                       .inputs = mutable_data_of<float>(batch.inputs),
                       .targets = mutable_data_of<int64_t>(batch.targets)};
  std::ranges::copy(source.images.strides(), kernel.image_strides);
  for_each(samples.numel() * kernel.height * kernel.width, kernel);
}

}  // namespace mantissa::ops::cuda
