#include "mantissa/data/image_loader.h"

#include <algorithm>

#include "mantissa/core/error.h"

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
                          options.device, options.drop_last}),
      options_(std::move(options)) {
  check_set(set);
  check_options(options_, set.images.shape());
  const Device device = options_.device;
  source_ = {set.images.detach_to(device), set.labels.detach_to(device),
             pixel_values(options_, set.images.size(1)).detach_to(device)};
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
  return ops::assemble_batch(source_, samples_of(epoch, index), augmentation);
}

}  // namespace mantissa::data
