#include "images/layouts/labelled_files.h"

#include "images/image_files.h"
#include "images/subsets.h"

#include "mantissa/core/messages.h"

namespace mantissa::data {
namespace {

constexpr int64_t largest_default_side = 128;
constexpr int64_t held_out_period = 10;
constexpr size_t most_named_faults = 1000;

Size2d usual_size(const FileTree& tree, const LabelledFiles& files) {
  const Size2d median = median_size(tree, files.paths).value_or(Size2d(1));
  const int64_t longer = std::max({median.height, median.width, largest_default_side});
  const auto shrunk = [&](int64_t side) {
    return std::max<int64_t>(1, side * largest_default_side / longer);
  };
  return {shrunk(median.height), shrunk(median.width)};
}

std::vector<bool> held_out_by_position(std::span<const HashedSample> samples) {
  std::map<int64_t, int64_t> counts, seen;
  for (const HashedSample& sample : samples) ++counts[sample.label];
  std::vector<bool> is_held;
  for (const auto& [hash, label] : samples)
    is_held.push_back(++seen[label] % std::clamp<int64_t>(counts[label], 2, held_out_period) == 0);
  return is_held;
}

/// Gives a note if the bad images may be skipped, and otherwise throws.
std::string skip_or_refuse_bad_images(const std::vector<std::string>& faults, bool may_skip,
                                      bool is_nothing_left) {
  const std::string named = join_some(faults, most_named_faults, "; ");
  if (is_nothing_left)
    throw InputError("none of the training images, or none of the test images, can be read: ", named);
  if (may_skip) return concat("left out ", faults.size(), " bad images: ", named);
  throw InputError(named,
                   faults.size() > 1 ? concat("; mend these ", faults.size(), ", or leave them")
                                     : "; mend it, or leave it",
                   " out with ", OptionName::skip_bad_images);
}

/// Leaves in `samples` those that stay in the training set.
void hold_out_test_images(ImageData& data, std::vector<HashedSample>& samples, Split split) {
  const std::vector<bool> is_held = split == Split::by_position
                                        ? held_out_by_position(samples)
                                        : held_out_by_content(samples, 1.0 / held_out_period, samples.size());
  data.test = extract_samples(data.train, is_held);
  size_t kept = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (!is_held[i]) samples[kept++] = samples[i];
  }
  samples.resize(kept);
}

struct Decoder {
  /// It leaves out the files that cannot be read.
  ImageSet decode(const LabelledFiles& files, std::vector<HashedSample>& samples) {
    ImageSet set{.labels = Tensor::from(files.labels)};
    std::vector<bool> is_bad;
    for (const DecodedFile& file : fill(set, files.paths)) {
      file.fault.empty() ? samples.push_back({file.hash, files.labels[is_bad.size()]})
                         : faults.push_back(file.fault);
      is_bad.push_back(!file.fault.empty());
      resized += file.was_resized ? 1 : 0;
      is_exact &= file.is_exact;
      lost_bit_depth += file.lost_bit_depth ? 1 : 0;
    }
    extract_samples(set, is_bad);
    return set;
  }

  std::vector<DecodedFile> fill(ImageSet& set, std::span<const std::string> paths) const {
    if (!kept_tree) {
      set.images = allocate_images({std::ssize(paths), channels, size.height, size.width}, source);
      return decode_files(tree, paths, {set.images, crop}, hashing);
    }
    const auto files = std::make_shared<ImageFiles>(ImageFiles{kept_tree, channels, size, crop});
    set.files = files;
    return files->scan(paths, hashing);
  }

  /// Has the sets keep their files, and not their pixels, if those would take more than `max_bytes`.
  void limit_memory(const ImageListing& listing, std::optional<int64_t> max_bytes) {
    const int64_t count = std::ssize(listing.train.paths) + std::ssize(listing.validation.paths) +
                          std::ssize(listing.test.paths);
    if (max_bytes && count * channels * size.area() > *max_bytes)
      kept_tree = std::make_shared<const FileTree>(tree);
  }

  const FileTree& tree;
  const fs::path& source;
  int64_t channels;
  Size2d size;
  std::optional<CenterCrop> crop;
  Hashing hashing;
  std::vector<std::string>& faults;
  int64_t resized = 0, lost_bit_depth = 0;
  bool is_exact = channels == 3;
  std::shared_ptr<const FileTree> kept_tree = {};
};

}  // namespace

ImageData read_listed_images(const FileTree& tree, ImageListing listing, const fs::path& source,
                             const ImageDataOptions& options) {
  const std::optional<Size2d> given = options.size ? options.size : options.file_size;
  const bool holds_out = listing.test.paths.empty();
  Decoder decoder{tree,
                  source,
                  options.file_channels,
                  given ? *given : usual_size(tree, listing.train),
                  options.crop,
                  holds_out || options.validation.fraction != 0 ? Hashing::on : Hashing::off,
                  listing.faults};
  decoder.limit_memory(listing, options.max_decoded_bytes);
  std::vector<HashedSample> samples, test_samples, validation_samples;
  ImageData data{.train = decoder.decode(listing.train, samples),
                 .test = decoder.decode(listing.test, test_samples),
                 .classes = std::ssize(listing.class_names),
                 .class_names = std::move(listing.class_names),
                 .notes = std::move(listing.notes)};
  if (!listing.validation.paths.empty()) {
    const ImageSet validation = decoder.decode(listing.validation, validation_samples);
    if (validation.size() > 0) data.validation = validation;
  }
  data.has_exact_pixels = decoder.is_exact;
  if (!listing.faults.empty())
    data.notes.push_back(skip_or_refuse_bad_images(listing.faults, options.skip_bad_images,
                                                   samples.empty() || (!holds_out && test_samples.empty())));
  if (holds_out) {
    hold_out_test_images(data, samples, options.split);
    if (data.test.size() == 0)
      throw InputError(
          source, " has one distinct image of each class, too few to both train and test on",
          decoder.lost_bit_depth > 0 ? "; " + describe_lost_bit_depth(decoder.lost_bit_depth) : "");
    data.is_held_out = true;
    data.notes.push_back(concat("held out ", data.test.size(),
                                " images for testing, as there are no test images with classes"));
  }
  if (options.validation.fraction != 0) hold_out_validation(data, samples, options.validation.fraction);
  if (decoder.resized > 0)
    data.notes.push_back(concat("resized ", decoder.resized, " images to ", decoder.size, "; ",
                                OptionName::image_size, " sets another size"));
  if (decoder.lost_bit_depth > 0) data.notes.push_back(describe_lost_bit_depth(decoder.lost_bit_depth));
  return data;
}

}  // namespace mantissa::data
