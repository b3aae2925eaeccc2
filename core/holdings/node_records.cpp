#include "core/holdings/node_records.hpp"

#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"

namespace rocport::inline core {

void write_node_record(const std::string& path, const std::string& text) {
  try {
    make_directories(parent_of(path));
    write_atomically(path, text, {.keep_attributes = false, .durable = false});
  } catch (const Error&) {
    // The next look tries again.
  }
}

void record_numbering(const HostPaths& paths, const Inventory& inventory) {
  if (inventory.renews_numbering) write_node_record(numbering_path(paths), numbering_text(inventory.numbering));
}

}  // namespace rocport::core
