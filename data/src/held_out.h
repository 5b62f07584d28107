#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "mantissa/data/split.h"

namespace mantissa::data {

struct HashedSample {
  uint32_t hash;
  int64_t label = 0;
};

/// Marks the test samples: those whose hash is in the lowest `share` of the range, up to the `most` lowest
/// hashes. Each class keeps a sample to train on, and at least one is held out if that allows.
std::vector<bool> held_out_by_content(std::span<const HashedSample> samples, double share, size_t most);

/// Marks about `fraction` of the samples, independently of which were held out for testing. Throws an
/// InputError if that is none.
std::vector<bool> held_out_for_validation(std::vector<HashedSample> samples, double fraction);

/// The note on samples of one set that are also in another.
std::string describe_seen_samples(int64_t seen, int64_t measured, std::string_view samples,
                                  const SetNames& sets);

}  // namespace mantissa::data
