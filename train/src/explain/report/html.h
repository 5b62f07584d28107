#pragma once

#include <algorithm>

#include "explain/report/run_record.h"

// The parts of the page. All text that they are given is escaped.

namespace mantissa::train {

inline std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    html += is_markup ? concat("&#", static_cast<int>(letter), ";") : concat(letter);
  }
  return html;
}

/// For a key such as "test_loss".
inline std::string in_words(std::string key) {
  std::ranges::replace(key, '_', ' ');
  return key;
}

/// One figure for each curve that any of the runs has, with a colour for each run.
std::string curve_charts(const std::vector<RunRecord>& runs);
/// The CSS class that gives a run its colour.
std::string colour_of(size_t run);

/// Each layer's histograms against its formats' ranges, from a line of statistics.jsonl.
std::string histogram_charts(const Json& statistics);

}  // namespace mantissa::train
