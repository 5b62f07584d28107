#include "images/layouts/csv_file.h"

#include <csv.h>

#include <memory>
#include <utility>

namespace mantissa::data {

std::vector<CsvRow> parse_csv(const std::vector<std::string>& lines, char delimiter) {
  struct Progress {
    std::vector<CsvRow> rows;
    CsvRow row{};
  } progress;
  const auto add_cell = [](void* text, size_t length, void* context) {
    std::string cell = length > 0 ? std::string(static_cast<const char*>(text), length) : "";
    cell.erase(cell.find_last_not_of(" \t") + 1).erase(0, cell.find_first_not_of(" \t"));
    static_cast<Progress*>(context)->row.cells.push_back(std::move(cell));
  };
  const auto end_row = [](int /*line_end*/, void* context) {
    auto& [rows, row] = *static_cast<Progress*>(context);
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (!row.cells.empty()) rows.push_back({row.line, std::exchange(row.cells, {})});
  };
  csv_parser parser{};
  csv_init(&parser, 0);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, csv_free);
  csv_set_delim(&parser, delimiter);
  for (const std::string& line : lines) {
    ++progress.row.line;
    const std::string text = line + '\n';
    if (csv_parse(&parser, text.data(), text.size(), add_cell, end_row, &progress) != text.size())
      throw std::bad_alloc();
  }
  csv_fini(&parser, add_cell, end_row, &progress);
  return std::move(progress.rows);
}

}  // namespace mantissa::data
