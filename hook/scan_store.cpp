#include "hook/scan_store.hpp"

#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

// The file is a row of fields, each ended by a NUL, which no path or name can hold. A list starts with its length.
namespace rocport {
namespace {

// Raise it whenever the fields or the scan's rules change.
constexpr std::string_view kScanFormat = "rocport tree scan 1";

class FieldWriter {
 public:
  void text(std::string_view value) { bytes_.append(value).push_back('\0'); }
  void number(std::uint64_t value) { text(std::to_string(value)); }

  template <typename List>
  void texts(const List& values) {
    number(values.size());
    for (const std::string& value : values) text(value);
  }

  void needs(const LibraryNeeds& value) {
    texts(value.libraries);
    number(value.versions.size());
    for (const VersionNeed& need : value.versions) {
      text(need.library);
      text(need.version);
    }
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  std::string text() {
    if (rest_.empty() || rest_.back() != '\0') fail("the stored scan is cut short");
    return std::string(take_field(rest_, '\0'));
  }

  std::uint64_t number() {
    const auto value = parse_number(text());
    if (!value) fail("the stored scan is damaged");
    return *value;
  }

  std::vector<std::string> texts() {
    std::vector<std::string> values;
    for (auto left = number(); left > 0; --left) values.push_back(text());
    return values;
  }

  LibraryNeeds needs() {
    LibraryNeeds value;
    for (std::string& soname : texts()) value.libraries.insert(std::move(soname));
    for (auto left = number(); left > 0; --left) value.versions.insert({text(), text()});
    return value;
  }

 private:
  std::string_view rest_;
};

}  // namespace

std::string encode_scan(const TreeScan& scan, const std::string& heading) {
  FieldWriter writer;
  writer.text(heading);
  writer.texts(scan.libraries);
  writer.needs(scan.needs);
  writer.number(scan.outside.size());
  for (const auto& [soname, library] : scan.outside) {
    writer.text(soname);
    writer.text(library.host_path);
    writer.needs(library.needs);
  }
  writer.text(scan.names_table);
  writer.texts(scan.witnesses);
  writer.number(scan.fingerprint);
  return writer.bytes();
}

TreeScan decode_scan(std::string_view bytes, const std::string& heading) {
  FieldReader reader(bytes);
  if (reader.text() != heading) fail("the stored scan is for another tree or release");
  TreeScan scan{.libraries = reader.texts(), .needs = reader.needs()};
  for (auto left = reader.number(); left > 0; --left) {
    scan.outside.insert({reader.text(), {reader.text(), reader.needs()}});
  }
  scan.names_table = reader.text();
  scan.witnesses = reader.texts();
  scan.fingerprint = reader.number();
  return scan;
}

TreeScan stored_scan(const HostPaths& paths, const std::string& tree) {
  const std::string file = fmt::format("{}/rocm/{:016x}", paths.run, std::hash<std::string>()(tree));
  const std::string heading = fmt::format("{} {}", kScanFormat, tree);
  TreeScan scan;
  try {
    if (const auto bytes = read_file_if_present(file, 16 * kMiB)) scan = decode_scan(*bytes, heading);
  } catch (const Error&) {
    scan = {};
  }
  if (is_current(scan)) return scan;
  scan = scan_tree(tree);
  try {
    make_directories(parent_of(file));
    write_atomically(file, encode_scan(scan, heading), {.keep_attributes = false, .durable = false});
  } catch (const Error&) {
    return scan;  // rootless, or /run is full
  }
  return scan;
}

}  // namespace rocport
