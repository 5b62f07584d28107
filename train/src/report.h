#pragma once

#include "mantissa/train/run.h"

namespace mantissa::train {

struct CurvePoint {
  double step, value;
};

/// Each figure of metrics.jsonl over the run.
using Curves = std::map<std::string, std::vector<CurvePoint>>;

/// One self-contained page, with no script.
std::string render_report(const RunSummary& summary, const Settings& settings, const amp::Policy& policy,
                          const Curves& curves);

}  // namespace mantissa::train
