#pragma once

#include <cstdint>

namespace mantissa::data {

/// How test samples are held out of a data set that has none of its own.
enum class Split : uint8_t {
  /// By a hash of each sample. Duplicates stay together, and adding samples moves none between training and
  /// testing.
  by_content,
  /// Every tenth image or 20th pair, of only the files that the first release read. It is for resuming the
  /// runs of that release.
  by_position,
};

}  // namespace mantissa::data
