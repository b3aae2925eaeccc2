#include "runtime-config/records.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"

namespace rocport::runtime_config {
namespace {

constexpr int kRecordsFormat = 1;

// In the order of FileForm.
constexpr std::array<std::string_view, 4> kFormNames = {"json", "toml", "hook", "go-template"};

UndoRecord record_from(const Json& entry) {
  UndoRecord record{.file = entry.at("file")};
  const auto* const form = std::ranges::find(kFormNames, text_member(entry, "form"));
  if (form == kFormNames.end()) fail("{} has an unknown form", quote(record.file));
  record.edit.form = static_cast<FileForm>(form - kFormNames.begin());
  if (!entry.at("original").is_null()) record.edit.original = entry.at("original").get<std::string>();
  record.edit.written = entry.at("written");
  for (const Json& user : entry.at("users")) record.users.push_back({user.at("engine"), user.at("config")});
  for (const Json& folder : entry.at("folders")) record.folders.push_back(folder);
  return record;
}

Json entry_for(const UndoRecord& record) {
  Json entry;
  entry["file"] = record.file;
  entry["form"] = kFormNames.at(static_cast<std::size_t>(record.edit.form));
  for (const SetUp& user : record.users) entry["users"].push_back({{"engine", user.engine}, {"config", user.config}});
  entry["folders"] = record.folders;
  entry["original"] = record.edit.original ? Json(*record.edit.original) : Json();
  entry["written"] = record.edit.written;
  return entry;
}

}  // namespace

std::string records_file(const HostPaths& paths) {
  return paths.undo_folder() + "/undo.json";
}

std::vector<UndoRecord> read_records(const HostPaths& paths) {
  const std::string file = records_file(paths);
  const FileText text = read_file_if_present(file, kLargestRecords);
  std::vector<UndoRecord> records;
  if (!text) return records;
  try {
    const Json whole = parse_json(*text, "it");
    if (whole.at("format") != kRecordsFormat) {
      fail("it has format {}, and this rocport reads format {}", dump_json(whole["format"]), kRecordsFormat);
    }
    for (const Json& entry : whole.at("files")) records.push_back(record_from(entry));
  } catch (const std::exception& error) {
    fail("cannot use {}: {}. Move it away; --remove then goes by the name rocport alone", printable(file),
         error.what());
  }
  return records;
}

FileText records_text(const std::vector<UndoRecord>& records) {
  if (records.empty()) return std::nullopt;
  Json whole;
  whole["format"] = kRecordsFormat;
  for (const UndoRecord& record : records) {
    const Json entry = entry_for(record);
    if (parse_json(dump_json(entry), "") != entry) {
      fail("{} or its name is not UTF-8; save it so", printable(record.file));
    }
    whole["files"].push_back(entry);
  }
  return dump_json(whole, 2) + "\n";
}

}  // namespace rocport::runtime_config
