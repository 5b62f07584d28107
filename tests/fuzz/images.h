#pragma once

#include "targets.h"

#include "mantissa/data/image_loader.h"

namespace mantissa::test {

/// Whatever loads from the working folder must be fit to train on.
inline void load_and_check_images() {
  const data::ImageData data = data::load_images(".");
  for (const data::ImageSet& set : {data.train, data.test}) {
    insist(set.size() > 0 && set.images.size(0) == set.size());
    for (const int64_t label : set.labels.to_vector<int64_t>()) insist(label >= 0 && label < data.classes);
    insist(data::ImageLoader(set, {}).batch(0, 0).inputs.size(0) == 1);
  }
}

/// Takes the part before the next "||" off the front.
inline std::string_view next_part(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find("||"));
  input.remove_prefix(std::min(part.size() + 2, input.size()));
  return part;
}

}  // namespace mantissa::test
