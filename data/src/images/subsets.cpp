#include "images/subsets.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "images/image_files.h"

#include "mantissa/core/view.h"
#include "mantissa/data/checksum.h"

namespace mantissa::data {
namespace {

int64_t count_images_among(const ImageSet& set, const ImageSet& others) {
  std::unordered_multiset<uint64_t> unseen;
  for (int64_t i = 0; i < set.size(); ++i) unseen.insert(pixel_hash_of(set, i));
  for (int64_t i = 0; i < others.size(); ++i) unseen.erase(pixel_hash_of(others, i));
  return set.size() - std::ssize(unseen);
}

/// The images whose mark is `wanted`, of a set that has files.
ImageSet files_marked(const ImageSet& set, const std::vector<bool>& marks, bool wanted) {
  ImageFiles part{set.files->tree, set.files->channels, set.files->size, set.files->crop,
                  set.files->originals};
  std::vector<int64_t> labels;
  for (int64_t i = 0; i < set.size(); ++i) {
    if (marks[i] != wanted) continue;
    part.files.push_back(set.files->files[i]);
    labels.push_back(set.labels.data<int64_t>()[i]);
  }
  return {.labels = Tensor::from(labels), .files = std::make_shared<const ImageFiles>(std::move(part))};
}

}  // namespace

ImageSet extract_samples(ImageSet& set, const std::vector<bool>& is_chosen) {
  if (set.files) {
    ImageSet taken = files_marked(set, is_chosen, true);
    if (taken.size() > 0) set = files_marked(set, is_chosen, false);
    return taken;
  }
  Shape shape = set.images.shape();
  shape[0] = std::ranges::count(is_chosen, true);
  ImageSet taken{Tensor::empty(shape, {DType::u8}), Tensor::empty({shape[0]}, {DType::i64})};
  const int64_t bytes = element_count(shape.slice(1, 4));
  int64_t kept = 0, moved = 0;
  for (int64_t i = 0; i < set.size(); ++i) {
    ImageSet& side = is_chosen[i] ? taken : set;
    const int64_t place = is_chosen[i] ? moved++ : kept++;
    std::memmove(side.images.mutable_bytes() + place * bytes, set.images.bytes() + i * bytes, bytes);
    side.labels.mutable_data<int64_t>()[place] = set.labels.data<int64_t>()[i];
  }
  set = {view::slice(set.images, 0, 0, kept), view::slice(set.labels, 0, 0, kept)};
  return taken;
}

void hold_out_validation(ImageData& data, std::vector<HashedSample> samples, double fraction) {
  data.validation = extract_samples(data.train, held_out_for_validation(std::move(samples), fraction));
}

std::vector<HashedSample> hashed_images(const ImageSet& set) {
  std::vector<HashedSample> samples;
  for (int64_t i = 0; i < set.size(); ++i)
    samples.push_back({Checksum().add(pixels_of(set.images, i)).value(), set.labels.data<int64_t>()[i]});
  return samples;
}

void note_shared_images(ImageData& data) {
  const auto note = [&](const ImageSet& set, const ImageSet& others, const SetNames& names) {
    if (const int64_t seen = count_images_among(set, others); seen > 0)
      data.notes.push_back(describe_seen_samples(seen, set.size(), "images", names));
  };
  note(data.test, data.train, {});
  if (!data.validation) return;
  note(*data.validation, data.train, {.measured = "validation"});
  note(data.test, *data.validation, {.other = "validation"});
}

}  // namespace mantissa::data
