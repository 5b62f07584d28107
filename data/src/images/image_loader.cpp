#include "mantissa/data/image_loader.h"

#include <algorithm>

#include "images/batch_decoder.h"

#include "mantissa/core/error.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::data {
namespace {

void check_set(const ImageSet& set) {
  const DType pixels = set.files ? DType::u8 : set.images.dtype();
  const Shape shape = set.shape();
  if (pixels != DType::u8 || shape.size() != 4 || set.labels.dtype() != DType::i64 ||
      set.labels.shape() != Shape{shape[0]}) {
    throw Error(
        "ImageLoader: needs u8 images [count, channels, height, width] and i64 labels [count], but got ",
        pixels, " ", shape, " and ", set.labels.dtype(), " ", set.labels.shape());
  }
}

bool needs_decoder(const ImageSet& set, const ImageLoaderOptions& options) {
  return set.files || options.random_resized_crop;
}

void check_options(const ImageLoaderOptions& options, const Shape& images) {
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

Tensor pixel_values(const ImageLoaderOptions& options, int64_t channels) {
  std::vector<float> values;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double mean = options.mean[channel % options.mean.size()];
    const double deviation = options.deviation[channel % options.deviation.size()];
    for (int pixel = 0; pixel < 256; ++pixel)
      values.push_back(static_cast<float>((pixel / 255.0 - mean) / deviation));
  }
  return Tensor::from(values, {channels, 256});
}

}  // namespace

ImageLoader::ImageLoader(const ImageSet& set, ImageLoaderOptions options)
    : Loader(set.size(), {options.batch_size, options.shuffle, options.seed, options.split_among_ranks,
                          needs_decoder(set, options) ? Device::cpu : options.device, options.drop_last}),
      options_(std::move(options)) {
  check_set(set);
  check_options(options_, set.shape());
  source_.pixel_values = pixel_values(options_, set.shape()[1]).detach_to(options_.device);
  if (needs_decoder(set, options_)) {
    decoder_ = std::make_shared<BatchDecoder>(set, options_);
    source_.labels = ops::contiguous(set.labels.detach_to(Device::cpu));
  } else {
    source_.images = set.images.detach_to(options_.device);
    source_.labels = set.labels.detach_to(options_.device);
  }
}

Batch ImageLoader::batch(int64_t epoch, int64_t index, const ops::Placement& view) {
  const auto sequence_of = [&](int64_t which) {
    return RandomSequence{options_.seed, RandomStream::augmentation, static_cast<uint32_t>(which)};
  };
  const bool alternates = options_.flip && options_.alternate_flips;
  const ops::Augmentation augmentation{
      .shifts = sequence_of(epoch),
      .flips = sequence_of(alternates ? 0 : epoch),
      .most_shift = options_.crop_padding,
      .flip = options_.flip,
      .reflects_edges = options_.reflect_edges,
      .common = {view.down, view.right, view.mirrored != (alternates && epoch % 2 == 1)}};
  return decoder_ ? decoded_batch(epoch, index, augmentation)
                  : ops::assemble_batch(source_, samples_of(epoch, index), augmentation);
}

Batch ImageLoader::decoded_batch(int64_t epoch, int64_t index, const ops::Augmentation& augmentation) {
  const Tensor samples = samples_of(epoch, index);
  Tensor images = decoder_->images(epoch, index, batches_per_epoch(),
                                   [&](int64_t other) { return samples_of(epoch, other); });
  // The kernel draws a placement for an image's place in its source, which here is only this batch.
  const bool is_random = augmentation.flip || augmentation.most_shift > 0;
  if (is_random) images = placed_images(images, samples, augmentation);
  std::vector<int64_t> labels = samples.to_vector<int64_t>();
  for (int64_t& sample : labels) sample = source_.labels.data<int64_t>()[sample];
  const Device device = options_.device;
  return ops::assemble_batch(
      {images.detach_to(device), Tensor::from(labels).detach_to(device), source_.pixel_values},
      arange(samples.numel(), {DType::i64, device}), is_random ? ops::Augmentation() : augmentation);
}

}  // namespace mantissa::data
