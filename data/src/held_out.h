#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace mantissa::data {

struct HashedSample {
  uint32_t hash;
  int64_t label = 0;
};

/// Marks the test samples: those whose hash is in the lowest `share` of the range, up to the `most` lowest
/// hashes. Each class keeps a sample to train on, and at least one is held out if that allows.
std::vector<bool> held_out_by_content(std::span<const HashedSample> samples, double share, size_t most);

/// The note on test samples that are also in the training set.
std::string describe_seen_samples(int64_t seen, int64_t tested, std::string_view samples);

}  // namespace mantissa::data
