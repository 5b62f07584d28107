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
  /// Each figure of metrics.jsonl over the run, and "largest_output".
  std::map<std::string, std::vector<CurvePoint>> curves;
  /// The last line of a step that counted, or the very last if none did or the run diverged.
  Json statistics;
  /// Those of that line, and the first of each other kind, with its step.
  std::vector<std::string> findings;
};

}  // namespace mantissa::train
