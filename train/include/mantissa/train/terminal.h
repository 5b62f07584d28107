#pragma once

#include <chrono>
#include <string>

#include "mantissa/core/text.h"

// Printing to standard output, as ProgressDisplay and the programs do.

namespace mantissa::train {

/// Left-aligned columns, with no final line end. There must be at least one row.
std::string aligned_table(const Table& rows);

/// Replaces each control character that is not `kept` with a question mark, so that a terminal does not act
/// on it.
std::string printable(std::string text, std::string_view kept = "");

/// Writes a line to standard output, in place of any progress bar, and flushes it.
void print_line(std::string_view text);
/// The same without a line end.
void print_text(std::string_view text);
/// Throws if some output could not be written, unless the pipe or terminal was closed.
void require_output_written();

/// A progress bar on the last line of a terminal. Draw it only when is_due(), so that pipes and files get
/// none.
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
  /// Call before printing a line in any other way than with print_line().
  void clear();

 private:
  bool is_on_terminal_;
  std::chrono::steady_clock::time_point last_drawn_;
};

}  // namespace mantissa::train
