#pragma once

#include "text/encoding/stages.h"

// The steps that look for a pattern. They throw an Error for one that they cannot follow.

namespace mantissa::data {

struct Pattern {
  std::string text;
  bool is_regex = true;
};

struct SplitRule {
  bool cuts_before = true, cuts_after = true;  ///< Each match.
  bool keeps_matches = true, keeps_gaps = true;
};

Step split_step(const Pattern& pattern, const SplitRule& rule = {});
Step replace_step(const Pattern& pattern, const std::string& replacement);

}  // namespace mantissa::data
