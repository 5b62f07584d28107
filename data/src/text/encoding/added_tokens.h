#pragma once

#include "text/encoding/stages.h"

namespace mantissa::data {

struct AddedToken {
  std::string text;
  int64_t id = 0;
  bool strips_left = false, strips_right = false;  ///< It takes the white space on that side with it.
  bool is_single_word = false;                     ///< It counts only where no word character touches it.
  bool stays_text = false;                         ///< It never counts, but still hides a token inside it.
};

/// Turns these into their ids, and makes segments of the text between them. Of those that overlap, the first
/// to start wins, and then the longest.
Step added_tokens_step(const std::vector<AddedToken>& tokens);

}  // namespace mantissa::data
