#include <algorithm>

#include "cuda/kernels/batch.h"
#include "cuda/kernels/pooling.h"
#include "cuda/queue.h"

namespace mantissa::ops::cuda {
namespace {

PoolGeometry geometry_of(const Tensor& full, const Tensor& pooled, const Window& window) {
  return {full.size(1), {full.size(2), full.size(3)}, {pooled.size(2), pooled.size(3)}, window};
}

void pool(const Tensor& input, const Window& window, Tensor& result, const Elements& winners) {
  for_each(result.numel(), Pool{geometry_of(input, result, window), reader(input, channels_last()),
                                writer(result, channels_last()), winners});
}

}  // namespace

void max_pool2d(const Tensor& input, const Window& window, MaxPooled& result) {
  pool(input, window, result.output, writer(result.winners, channels_last()));
}

void avg_pool2d(const Tensor& input, const Window& window, Tensor& result) {
  pool(input, window, result, {});
}

void max_pool2d_backward(const Tensor& grad, const Tensor& winners, const Window& window, Tensor& result) {
  for_each(result.numel(), PoolBackward{geometry_of(result, grad, window), reader(grad, channels_last()),
                                        writer(result, channels_last()), reader(winners, channels_last())});
}

void avg_pool2d_backward(const Tensor& grad, const Window& window, Tensor& result) {
  max_pool2d_backward(grad, /*winners=*/{}, window, result);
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
