#include "hook/rocm/scan_store.hpp"

#include <algorithm>

#include "core/holdings/node_records.hpp"
#include "core/sys/files.hpp"
#include "hook/fields.hpp"

namespace rocport::hook {
namespace {

// Raise it whenever the fields or the scan's rules change.
constexpr std::string_view kScanFormat = "rocport tree scan 2\n";

bool is_whole(const TreeScan& scan) {
  const auto has_file = [&](const auto& item) { return item.file == kNoFile || item.file < scan.files.size(); };
  const auto has_needs = [&](const ScannedFile& file) {
    return std::ranges::all_of(file.needs, [&](std::uint32_t need) { return need < scan.needs.size(); });
  };
  return std::ranges::all_of(scan.files, has_needs) && std::ranges::all_of(scan.needs, has_file) &&
         std::ranges::all_of(scan.libraries, has_file) && std::ranges::all_of(scan.tools, has_file) &&
         std::ranges::all_of(scan.helpers, has_file);
}

std::string scan_path(const HostPaths& paths, const std::string& tree) {
  return fmt::format("{}/rocm/{:016x}", paths.run, std::hash<std::string>()(tree));
}

}  // namespace

std::string encode_scan(const TreeScan& scan) {
  return std::string(kScanFormat) + encode_fields(scan);
}

TreeScan decode_scan(std::string_view bytes) {
  if (!bytes.starts_with(kScanFormat)) fail("the stored scan is of another release");
  bytes.remove_prefix(kScanFormat.size());
  auto scan = decode_fields<TreeScan>(bytes);
  if (!is_whole(scan)) fail("the stored scan is damaged");
  return scan;
}

std::optional<TreeScan> stored_scan(const HostPaths& paths, const std::string& tree) {
  try {
    const auto bytes = read_file_if_present(scan_path(paths, tree), 16 * kMiB);
    if (TreeScan scan = bytes ? decode_scan(*bytes) : TreeScan(); scan.tree == tree) return scan;
  } catch (const Error&) {
    // As with none.
  }
  return std::nullopt;
}

void store_scan(const HostPaths& paths, const TreeScan& scan) {
  write_node_record(scan_path(paths, scan.tree), encode_scan(scan));
}

}  // namespace rocport::hook
