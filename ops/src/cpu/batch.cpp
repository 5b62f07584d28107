#include <algorithm>

#include "cpu/kernels.h"

namespace mantissa::ops::cpu {
namespace {

void write_image(const ImageSource& source, int64_t sample, Placement placement, float* destination) {
  const int64_t channels = source.images.size(1);
  const int64_t height = source.images.size(2);
  const int64_t width = source.images.size(3);
  const Strides strides = source.images.strides();
  const int64_t step = placement.mirrored ? -strides[3] : strides[3];
  const uint8_t* image = source.images.data<uint8_t>() + sample * strides[0] +
                         (placement.mirrored ? (width - 1) * strides[3] : 0);
  const auto* pixel_values = source.pixel_values.data<float>();
  for (int64_t y = 0; y < height; ++y, destination += width * channels) {
    // The columns from `begin` to `end` show the image, and the rest show padding.
    const int64_t source_y = y - placement.down;
    const bool in_image = source_y >= 0 && source_y < height;
    const int64_t begin = in_image ? std::max<int64_t>(placement.right, 0) : 0;
    const int64_t end = in_image ? std::min(width + placement.right, width) : 0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float* values = pixel_values + 256 * channel;
      const int64_t row = channel * strides[1] + source_y * strides[2] - placement.right * step;
      float* pixels = destination + channel;
      for (int64_t x = 0; x < begin; ++x) pixels[x * channels] = values[0];
      for (int64_t x = begin; x < end; ++x) pixels[x * channels] = values[image[row + x * step]];
      for (int64_t x = end; x < width; ++x) pixels[x * channels] = values[0];
    }
  }
}

}  // namespace

void assemble_batch(const ImageSource& source, const Tensor& samples, const Augmentation& augmentation,
                    ImageBatch& batch) {
  auto* inputs = batch.inputs.mutable_data<float>();
  auto* targets = batch.targets.mutable_data<int64_t>();
  for (int64_t i = 0; i < samples.numel(); ++i) {
    const int64_t sample = samples.data<int64_t>()[i];
    write_image(source, sample, augmentation.placement(sample), inputs + i * batch.inputs.strides()[0]);
    targets[i] = source.labels.data<int64_t>()[sample * source.labels.strides()[0]];
  }
}

}  // namespace mantissa::ops::cpu
