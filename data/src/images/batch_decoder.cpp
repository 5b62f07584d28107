#include "images/batch_decoder.h"

#include "images/image_files.h"
#include "images/resized_crop.h"

#include "mantissa/ops/elementwise.h"

namespace mantissa::data {

BatchDecoder::BatchDecoder(const ImageSet& set, const ImageLoaderOptions& options)
    : set_(set), crop_(options.random_resized_crop), seed_(options.seed) {
  if (crop_) check_ranges(*crop_);
  if (!set.files) set_.images = ops::contiguous(set.images.detach_to(Device::cpu));
}

Tensor BatchDecoder::images(int64_t epoch, int64_t index, int64_t batches, const Samples& samples_of) {
  constexpr int64_t batches_ahead = 2;
  const std::lock_guard lock(mutex_);
  if (!begun_.empty() && begun_.front().epoch == epoch && begun_.front().index < index)
    stride_ = index - begun_.front().index;
  while (!begun_.empty() && (begun_.front().epoch != epoch || begun_.front().index != index))
    begun_.pop_front();
  if (begun_.empty()) begin(epoch, index, samples_of(index));
  // The wanted batch gets all the threads until it is done.
  Tensor wanted = begun_.front().images.get();
  while (stride_ > 0 && std::ssize(begun_) <= batches_ahead && begun_.back().index + stride_ < batches) {
    const int64_t next = begun_.back().index + stride_;
    begin(epoch, next, samples_of(next));
  }
  return wanted;
}

void BatchDecoder::begin(int64_t epoch, int64_t index, const Tensor& samples) {
  Shape shape = set_.shape();
  shape[0] = samples.numel();
  auto work = [this, epoch, indices = samples.to_vector<int64_t>(),
               images = allocate_images(shape, "one batch")]() mutable {
    decode(epoch, indices, images);
    return images;
  };
  begun_.push_back({epoch, index, std::async(std::launch::async, std::move(work)).share()});
}

void BatchDecoder::decode(int64_t epoch, const std::vector<int64_t>& samples, Tensor& images) const {
  const ImageWriter writer(images, set_.files ? set_.files->crop : std::nullopt);
  const int64_t least_side =
      crop_ && !writer.crops() ? least_side_to_crop(*crop_, writer.size) : writer.least_side_to_decode();
  for_each_picture(std::ssize(samples), [&](int64_t row) {
    const int64_t sample = samples[row];
    const fs::path path = set_.files ? set_.files->files[sample].path : "an image in memory";
    const std::string contents = set_.files ? set_.files->read(sample) : as_pnm_file(set_.images, sample);
    Picture picture(path, contents, least_side);
    composite_on_background(picture);
    if (!crop_) return writer.write(row, picture);
    writer.write(row, picture, crop_region(*crop_, picture.size(), seed_, epoch, sample));
  });
}

Tensor placed_images(const Tensor& images, const Tensor& samples, const ops::Augmentation& augmentation) {
  const int64_t channels = images.size(1), height = images.size(2), width = images.size(3);
  Tensor placed = Tensor::empty(images.shape(), {DType::u8});
  auto* next = placed.mutable_data<uint8_t>();
  std::vector<int64_t> columns(width);
  for (int64_t plane = 0; plane < images.size(0) * channels; ++plane) {
    const ops::Placement placement = augmentation.placement(samples.data<int64_t>()[plane / channels]);
    for (int64_t x = 0; x < width; ++x) {
      const int64_t column = augmentation.visible(x - placement.right, width);
      columns[x] = placement.mirrored && column >= 0 ? width - 1 - column : column;
    }
    const uint8_t* pixels = images.data<uint8_t>() + plane * height * width;
    for (int64_t y = 0; y < height; ++y) {
      const int64_t row = augmentation.visible(y - placement.down, height);
      for (const int64_t column : columns) *next++ = row < 0 || column < 0 ? 0 : pixels[row * width + column];
    }
  }
  return placed;
}

}  // namespace mantissa::data
