#include "mantissa/data/image_loader.h"

#include <algorithm>
#include <cmath>

#include "mantissa/core/error.h"
#include "mantissa/core/random.h"

namespace mantissa::data {
namespace {

void check_set(const ImageSet& set) {
  const auto& [images, labels] = set;
  if (images.dtype() != DType::u8 || images.rank() != 4 || labels.dtype() != DType::i64 ||
      labels.shape() != Shape{images.size(0)}) {
    throw Error(
        "ImageLoader: needs u8 images [count, channels, height, width] and i64 labels [count], but got ",
        images.dtype(), " ", images.shape(), " and ", labels.dtype(), " ", labels.shape());
  }
}

void check_options(const ImageLoaderOptions& options, const Shape& images) {
  if (options.batch_size < 1 || options.batch_size > max_elements) {
    throw InputError("the batch size must be from 1 to 2^40, but is ", options.batch_size);
  }
  const int64_t side = std::min(images[2], images[3]);
  if (options.crop_padding < 0 || options.crop_padding > side) {
    throw InputError("the crop padding must be from 0 to the images' side, ", side, ", but is ",
                     options.crop_padding);
  }
  for (const std::vector<float>* values : {&options.mean, &options.deviation}) {
    if (values->size() != 1 && std::ssize(*values) != images[1]) {
      throw InputError("images of ", images[1],
                       " channels need as many means and deviations, or one, but got ", values->size());
    }
  }
  for (const float deviation : options.deviation) {
    if (!(deviation > 0)) throw InputError("a deviation must be positive, but got ", deviation);
  }
}

}  // namespace

ImageLoader::ImageLoader(ImageSet set, ImageLoaderOptions options)
    : set_(std::move(set)), options_(std::move(options)) {
  check_set(set_);
  check_options(options_, set_.images.shape());
  pixel_values_.resize(set_.images.size(1));
  for (size_t channel = 0; channel < pixel_values_.size(); ++channel) {
    const double mean = options_.mean[channel % options_.mean.size()];
    const double deviation = options_.deviation[channel % options_.deviation.size()];
    for (int pixel = 0; pixel < 256; ++pixel)
      pixel_values_[channel][pixel] = static_cast<float>((pixel / 255.0 - mean) / deviation);
  }
}

Batch ImageLoader::batch(int64_t epoch, int64_t index) {
  if (epoch < 0 || index < 0 || index >= batches_per_epoch()) {
    throw Error("ImageLoader: there is no batch ", index, " of epoch ", epoch, "; an epoch has ",
                batches_per_epoch());
  }
  const int64_t first = index * options_.batch_size;
  Shape shape = set_.images.shape();
  shape[0] = std::min(options_.batch_size, set_.size() - first);
  Batch batch{Tensor::empty(shape, channels_last(), {}), Tensor::empty({shape[0]}, {DType::i64})};
  auto* inputs = batch.inputs.mutable_data<float>();
  auto* targets = batch.targets.mutable_data<int64_t>();
  for (int64_t i = 0; i < shape[0]; ++i) {
    const int64_t sample = sample_at(epoch, first + i);
    write_image(sample, placement(epoch, sample), inputs + i * batch.inputs.strides()[0]);
    targets[i] = set_.labels.data<int64_t>()[sample * set_.labels.strides()[0]];
  }
  return batch;
}

int64_t ImageLoader::sample_at(int64_t epoch, int64_t position) {
  if (!options_.shuffle) return position;
  if (epoch != ordered_epoch_) {
    order_ = random_permutation(set_.size(),
                                {options_.seed, RandomStream::shuffling, static_cast<uint32_t>(epoch)});
    ordered_epoch_ = epoch;
  }
  return order_[position];
}

ImageLoader::Placement ImageLoader::placement(int64_t epoch, int64_t sample) const {
  const RandomBlock bits =
      RandomSequence{options_.seed, RandomStream::augmentation, static_cast<uint32_t>(epoch)}.block(sample);
  const auto shift = [&](uint32_t word) {
    return word % (2 * options_.crop_padding + 1) - options_.crop_padding;
  };
  return {shift(bits.words[0]), shift(bits.words[1]), options_.flip && bits.words[2] % 2 == 1};
}

void ImageLoader::write_image(int64_t sample, Placement placement, float* destination) const {
  const int64_t channels = set_.images.size(1);
  const int64_t height = set_.images.size(2);
  const int64_t width = set_.images.size(3);
  const Strides strides = set_.images.strides();
  const int64_t step = placement.mirrored ? -strides[3] : strides[3];
  const uint8_t* image =
      set_.images.data<uint8_t>() + sample * strides[0] + (placement.mirrored ? (width - 1) * strides[3] : 0);
  for (int64_t y = 0; y < height; ++y, destination += width * channels) {
    // The columns from `begin` to `end` show the image, and the rest show padding.
    const int64_t source_y = y - placement.down;
    const bool in_image = source_y >= 0 && source_y < height;
    const int64_t begin = in_image ? std::max<int64_t>(placement.right, 0) : 0;
    const int64_t end = in_image ? std::min(width + placement.right, width) : 0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float* values = pixel_values_[channel].data();
      const int64_t row = channel * strides[1] + source_y * strides[2] - placement.right * step;
      float* pixels = destination + channel;
      for (int64_t x = 0; x < begin; ++x) pixels[x * channels] = values[0];
      for (int64_t x = begin; x < end; ++x) pixels[x * channels] = values[image[row + x * step]];
      for (int64_t x = end; x < width; ++x) pixels[x * channels] = values[0];
    }
  }
}

}  // namespace mantissa::data
