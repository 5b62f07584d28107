#pragma once

#include <memory>

#include "run/run_files.h"

#include "mantissa/core/growing_file.h"

namespace mantissa::train {

/// TensorBoard's view of metrics.jsonl: an event for each line, with a scalar for each of the line's values.
/// In a build without MANTISSA_TENSORBOARD it writes nothing.
class EventFile {
 public:
  /// Makes the folder's event file agree with its metrics.jsonl, however a stop or a resume left the two.
  explicit EventFile(const fs::path& folder);

  void append(const Json& line) const;

 private:
  std::unique_ptr<GrowingFile> file_;
};

}  // namespace mantissa::train
