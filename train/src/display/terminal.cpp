#include "mantissa/train/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "mantissa/core/error.h"
#include "mantissa/core/ranks.h"

namespace mantissa::train {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";

/// The system's first error on standard output.
int output_error = 0;

bool is_bar_visible = false;

void write_output(std::string_view text) {
  std::cout << text << std::flush;
  if (output_error == 0 && std::cout.bad()) output_error = errno != 0 ? errno : ENOSPC;
}

int terminal_columns() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string aligned_table(const Table& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string table;
  for (const auto& row : rows) {
    if (!table.empty()) table += '\n';
    for (size_t column = 0; column < row.size(); ++column)
      table += fmt::format("{:{}}  ", printable(row[column]), widths[column]);
    table.erase(table.find_last_not_of(' ') + 1);
  }
  return table;
}

std::string printable(std::string text, std::string_view kept) {
  std::ranges::replace_if(
      text,
      [&](char letter) { return static_cast<unsigned char>(letter) < ' ' && kept.find(letter) == kept.npos; },
      '?');
  return text;
}

void print_text(std::string_view text) {
  write_output(concat(std::exchange(is_bar_visible, false) ? erase_line : "", text));
}

void print_line(std::string_view text) { print_text(concat(text, '\n')); }

void require_output_written() {
  write_output("");
  struct stat output {};
  const bool is_file = fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode);
  const bool has_lost_reader = !is_file && (output_error == EPIPE || output_error == EIO);
  if (output_error != 0 && !has_lost_reader)
    throw Error("cannot write to standard output: ", std::generic_category().message(output_error));
}

// mpirun gives each rank a terminal, whatever its own output is.
ProgressBar::ProgressBar() : is_on_terminal_(isatty(STDOUT_FILENO) != 0 && ranks().count == 1) {}

bool ProgressBar::is_due() const {
  return is_on_terminal_ && std::chrono::steady_clock::now() - last_drawn_ > std::chrono::milliseconds(100);
}

void ProgressBar::draw(double fraction, const std::string& text) {
  // A line that wrapped could not be erased, so the bar shrinks first, and then the text is cut.
  const int columns = terminal_columns() - 1;
  const int cells = std::clamp(columns - static_cast<int>(text.size()) - 8, 0, 24);
  const int filled = std::clamp(static_cast<int>(fraction * cells), 0, cells);
  const std::string bar = cells > 0 ? fmt::format("[{:{}}] ", std::string(filled, '='), cells) : "";
  write_output(
      concat(erase_line, fmt::format("{}{:3.0f}% {}", bar, 100 * fraction, text).substr(0, columns)));
  is_bar_visible = true;
  last_drawn_ = std::chrono::steady_clock::now();
}

void ProgressBar::clear() {
  if (is_on_terminal_ && std::exchange(is_bar_visible, false)) write_output(erase_line);
}

}  // namespace mantissa::train
