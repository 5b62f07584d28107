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

/// Where the validation set comes from. It is always apart from the test set.
struct ValidationOptions {
  /// Reads the data's own validation set, if it also has a test set. Without one, its validation set is what
  /// it is tested on.
  bool reads_own = true;
  /// Above 0, holds out about this fraction of the training samples instead, by their content.
  double fraction = 0;

  bool uses_own() const { return reads_own && fraction == 0; }
};

/// Two sets that may have samples in common, as a note names them.
struct SetNames {
  const char* measured = "test";
  const char* other = "training";
};

}  // namespace mantissa::data
