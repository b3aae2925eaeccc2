#include "usage/sheet.hpp"

#include <csv.h>
#include <magic.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <map>
#include <memory>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::usage {
namespace {

// libmagic goes by which bytes each encoding allows. Detectors that go by the letters' frequencies misjudge a file as
// short as a price list.
std::string encoding_of(std::string_view bytes) {
  const std::unique_ptr<magic_set, void (*)(magic_t)> magic(
      magic_open(MAGIC_MIME_ENCODING | (MAGIC_NO_CHECK_BUILTIN & ~MAGIC_NO_CHECK_ENCODING) | MAGIC_NO_CHECK_SOFT),
      magic_close);
  const std::size_t all = bytes.size();
  // It needs a database of file types, but an empty one will do.
  const bool is_ready = magic && magic_load(magic.get(), "/dev/null") == 0 &&
                        magic_setparam(magic.get(), MAGIC_PARAM_ENCODING_MAX, &all) == 0;
  const char* encoding = is_ready ? magic_buffer(magic.get(), bytes.data(), bytes.size()) : nullptr;
  if (encoding == nullptr) fail("libmagic cannot tell a file's encoding");
  return encoding;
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
    if (!row.cells.empty()) rows.push_back(row);
    row.cells.clear();
  }
};

}  // namespace

std::string decode_sheet(std::string_view bytes, std::string_view name) {
  // DOS ends a file with this.
  if (bytes.ends_with('\x1a')) bytes.remove_suffix(1);
  if (bytes.empty()) return {};
  // From libmagic's names to ICU's. It has two for Windows-1252: without, and with, signs such as the euro's.
  // Windows' UTF-16 with no byte order mark is binary to it.
  static const std::map<std::string, const char*> converters = {
      {"us-ascii", "US-ASCII"},       {"utf-8", "UTF-8"},
      {"utf-16le", "UTF-16LE"},       {"utf-16be", "UTF-16BE"},
      {"utf-32le", "UTF-32LE"},       {"utf-32be", "UTF-32BE"},
      {"iso-8859-1", "windows-1252"}, {"unknown-8bit", "windows-1252"},
      {"binary", "UTF-16LE"}};
  const auto converter = converters.find(encoding_of(bytes));
  std::string text;
  if (converter != converters.end()) {
    icu::UnicodeString(bytes.data(), static_cast<int>(bytes.size()), converter->second).toUTF8String(text);
  }
  if (text.empty() || std::ranges::any_of(text, [](unsigned char byte) { return byte < '\a'; })) {
    fail("{} is not a text file; save the sheet as CSV, in UTF-8", printable(name));
  }
  for (const char* invisible : {"\ufeff", "\u200b"}) text = replaced(text, invisible, "");
  for (const char* space : {"\u00a0", "\u202f", "\u2009"}) text = replaced(text, space, " ");
  return replaced(replaced(text, "\r\n", "\n"), "\r", "\n");
}

std::string_view cell_at(const SheetRow& row, std::size_t column) {
  return column < row.cells.size() ? std::string_view(row.cells[column]) : std::string_view();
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
