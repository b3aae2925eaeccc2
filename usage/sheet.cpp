#include "usage/sheet.hpp"

#include <csv.h>
#include <iconv.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::usage {
namespace {

std::optional<std::string> to_utf8(std::string bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return std::nullopt;
  std::string text(bytes.size() * 3, '\0');
  char* input = bytes.data();
  char* output = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv(converter, &input, &unread, &output, &room);
  iconv_close(converter);
  if (unread != 0) return std::nullopt;
  text.resize(text.size() - room);
  return text;
}

std::string replaced(std::string_view text, std::string_view part, std::string_view replacement) {
  std::string result;
  for (std::size_t at = text.find(part); at != std::string_view::npos; at = text.find(part)) {
    result.append(text.substr(0, at)).append(replacement);
    text.remove_prefix(at + part.size());
  }
  return result.append(text);
}

struct SheetBuilder {
  std::vector<SheetRow> rows;
  SheetRow row;

  static void add_cell(void* bytes, std::size_t size, void* builder) {
    std::string cell(trim({static_cast<const char*>(bytes), size}));
    std::ranges::replace(cell, '\n', ' ');
    static_cast<SheetBuilder*>(builder)->row.cells.push_back(std::move(cell));
  }

  static void end_row(int /*terminator*/, void* builder) {
    auto& [rows, row] = *static_cast<SheetBuilder*>(builder);
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (!row.cells.empty() && !row.cells.front().starts_with('#')) rows.push_back(row);
    row.cells.clear();
  }
};

}  // namespace

std::string decode_sheet(std::string_view bytes, std::string_view name) {
  std::optional<std::string> text;
  if (bytes.starts_with("\xff\xfe") || bytes.find('\0') == 1) {
    text = to_utf8(std::string(bytes), "UTF-16LE");
  } else if (bytes.starts_with("\xfe\xff") || bytes.find('\0') == 0) {
    text = to_utf8(std::string(bytes), "UTF-16BE");
  } else {
    text = to_utf8(std::string(bytes), "UTF-8");
    if (!text) text = to_utf8(std::string(bytes), "WINDOWS-1252");
  }
  if (!text || text->find('\0') != std::string::npos) {
    fail("{} is not a text file; save the sheet as CSV", printable(name));
  }
  for (const char* invisible : {"\ufeff", "\u200b", "\x1a"}) text = replaced(*text, invisible, "");
  for (const char* space : {"\u00a0", "\u202f", "\u2009"}) text = replaced(*text, space, " ");
  return replaced(replaced(*text, "\r\n", "\n"), "\r", "\n");
}

std::vector<SheetRow> split_sheet(std::string_view text, char delimiter) {
  csv_parser parser{};
  csv_init(&parser, 0);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, csv_free);
  csv_set_delim(&parser, delimiter);
  SheetBuilder builder;
  while (!text.empty()) {
    ++builder.row.line;
    const std::string line = std::string(take_field(text, '\n')) + '\n';
    if (csv_parse(&parser, line.data(), line.size(), SheetBuilder::add_cell, SheetBuilder::end_row, &builder) !=
        line.size()) {
      fail("cannot read line {}: {}", builder.row.line, csv_strerror(csv_error(&parser)));
    }
  }
  csv_fini(&parser, SheetBuilder::add_cell, SheetBuilder::end_row, &builder);
  return std::move(builder.rows);
}

}  // namespace rocport::usage
