#pragma once

#include "run/run_files.h"

namespace mantissa::train {

struct CurvePoint {
  double step, value;
};

/// What a run's folder says. The JSON of a file that it lacks is null.
struct RunRecord {
  explicit RunRecord(const fs::path& folder);

  bool has_diverged() const { return diagnosis.contains("diverged") && diagnosis["diverged"] == true; }

  std::string name;
  Json summary, plan, diagnosis, profile;
  /// Each metric of metrics.jsonl over the run, and "largest_output".
  std::map<std::string, std::vector<CurvePoint>> curves;
  /// The line of the last unskipped step, or the very last line if there is none or the run diverged.
  Json statistics;
  /// That line's findings, and the first of each other kind, with its step.
  std::vector<std::string> findings;
};

}  // namespace mantissa::train
