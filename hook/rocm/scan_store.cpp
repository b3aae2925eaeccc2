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

std::string scans_folder(const HostPaths& paths) {
  return paths.run + "/rocm";
}

std::string scan_path(const HostPaths& paths, const std::string& tree) {
  return fmt::format("{}/{:016x}", scans_folder(paths), std::hash<std::string>()(tree));
}

std::optional<TreeScan> read_scan(const std::string& path) try {
  const auto bytes = read_file_if_present(path, 16 * kMiB);
  return bytes ? std::optional(decode_scan(*bytes)) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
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
  std::optional<TreeScan> scan = read_scan(scan_path(paths, tree));
  return scan && scan->tree == tree ? std::move(scan) : std::nullopt;
}

std::optional<TreeScan> last_stored_scan(const HostPaths& paths) try {
  std::vector<std::string> files = list_directory(scans_folder(paths));
  if (files.empty()) return std::nullopt;
  for (std::string& file : files) file.insert(0, scans_folder(paths) + "/");
  const auto stored_at = [](const std::string& file) {
    const auto status = status_of(file);
    return status ? std::pair(status->st_mtim.tv_sec, status->st_mtim.tv_nsec) : std::pair(0L, 0L);
  };
  return read_scan(std::ranges::max(files, {}, stored_at));
} catch (const Error&) {
  return std::nullopt;
}

void store_scan(const HostPaths& paths, const TreeScan& scan) {
  write_node_record(scan_path(paths, scan.tree), encode_scan(scan));
}

}  // namespace rocport::hook
