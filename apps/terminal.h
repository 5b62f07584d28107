#pragma once

#include <chrono>
#include <string>

#include "mantissa/core/text.h"

namespace mantissa::apps {

std::string aligned_table(const Table& rows);

/// With a question mark for each control character, which a terminal would obey.
std::string printable(std::string text, bool keeps_tabs = false);

/// As a shell must be given it to see one word.
std::string shell_word(const std::string& text);

/// Writes a line to standard output at once, even into a pipe.
void print_line(std::string_view text);
/// Throws if some output could not be written, unless that is because its reader has gone.
void require_output_written();

/// A progress bar on the last line of a terminal. When standard output is no terminal, it draws nothing.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar() { clear(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  bool is_on_terminal() const { return is_on_terminal_; }
  /// True about ten times a second, and never without a terminal.
  bool is_due() const;
  void draw(double fraction, const std::string& text);
  /// Call before printing a line.
  void clear();

 private:
  bool is_on_terminal_;
  bool is_visible_ = false;
  std::chrono::steady_clock::time_point last_drawn_;
};

}  // namespace mantissa::apps
