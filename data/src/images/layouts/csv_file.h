#pragma once

#include <string>
#include <vector>

namespace mantissa::data {

struct CsvRow {
  size_t line;                     ///< Where it ends, counted from 1.
  std::vector<std::string> cells;  ///< Without the spaces around them, and without empty ones at the end.

  std::string cell(size_t column) const { return column < cells.size() ? cells[column] : ""; }
};

/// Leaves out blank rows.
std::vector<CsvRow> parse_csv(const std::vector<std::string>& lines, char delimiter);

}  // namespace mantissa::data
