#include "hook/rocm/scan_store.hpp"

#include <algorithm>

#include "core/sys/atomic_write.hpp"
#include "core/sys/files.hpp"
#include "hook/rocm/fields.hpp"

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

}  // namespace

std::string encode_scan(const TreeScan& scan) {
  std::string bytes(kScanFormat);
  put_field(bytes, scan);
  return bytes;
}

TreeScan decode_scan(std::string_view bytes) {
  if (!bytes.starts_with(kScanFormat)) fail("the stored scan is of another release");
  bytes.remove_prefix(kScanFormat.size());
  TreeScan scan;
  take_fields(bytes, scan);
  if (!is_whole(scan)) fail("the stored scan is damaged");
  return scan;
}

TreeScan stored_scan(const HostPaths& paths, const std::string& tree, const std::function<void()>& on_file) {
  const std::string file = fmt::format("{}/rocm/{:016x}", paths.run, std::hash<std::string>()(tree));
  TreeScan scan;
  try {
    if (const auto bytes = read_file_if_present(file, 16 * kMiB)) scan = decode_scan(*bytes);
  } catch (const Error&) {
    scan = {};
  }
  if (scan.tree == tree && is_current(scan)) return scan;
  scan = scan_tree(tree, on_file);
  try {
    make_directories(parent_of(file));
    write_atomically(file, encode_scan(scan), {.keep_attributes = false, .durable = false});
  } catch (const Error&) {
    return scan;  // rootless, or /run is full
  }
  return scan;
}

}  // namespace rocport::hook
