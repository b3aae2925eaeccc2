#pragma once

#include <string>
#include <string_view>
#include <vector>

// Text files as spreadsheets save them.
namespace rocport::usage {

struct SheetRow {
  // The line on which it ends, from 1.
  unsigned line = 0;
  // Trimmed, and without the empty ones at the end.
  std::vector<std::string> cells;
};

// From UTF-8, UTF-16 or Windows-1252 to UTF-8, with plain spaces and line feeds. A workbook is an error.
std::string decode_sheet(std::string_view bytes, std::string_view name);

// Empty beyond the end of the row.
std::string_view cell_at(const SheetRow& row, std::size_t column);

// Leaves out empty rows.
std::vector<SheetRow> split_sheet(std::string_view text, char delimiter);

}  // namespace rocport::usage
