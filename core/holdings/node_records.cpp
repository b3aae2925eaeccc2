#include "core/holdings/node_records.hpp"

#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"

namespace rocport::inline core {

void write_node_record(const std::string& path, const std::string& text) {
  try {
    make_directories(parent_of(path));
    write_atomically(path, text, {.keep_attributes = false, .durable = false});
  } catch (const Error&) {
    // The next look tries again.
  }
}

Json read_node_record(const std::string& path) try {
  const auto text = read_file_if_present(path, 4 * kMiB);
  return text ? parse_json(*text, path) : Json();
} catch (const Error&) {
  return {};
}

std::optional<std::uint64_t> number_member(const Json& record, std::string_view key) {
  return whole_number<std::uint64_t>(member(record, key));
}

void record_numbering(const HostPaths& paths, const Inventory& inventory) {
  if (inventory.renews_numbering) write_node_record(numbering_path(paths), numbering_text(inventory.numbering));
}

}  // namespace rocport::core
