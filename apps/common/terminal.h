#pragma once

#include "mantissa/train/terminal.h"

namespace mantissa::apps {

using train::aligned_table;
using train::print_line;
using train::print_text;
using train::printable;
using train::ProgressBar;

/// Quotes the text if a shell would not read it as one word.
std::string shell_word(const std::string& text);

}  // namespace mantissa::apps
