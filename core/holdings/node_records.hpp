#pragma once

#include <string>

#include <cstdint>
#include <optional>
#include <string_view>
#include "core/host/inventory.hpp"
#include "core/sys/json_fwd.hpp"

// What programs leave for each other under /run/rocport-node, so that all see one node.
namespace rocport::inline core {

// Never fails. A user cannot write one, and goes by what root has left.
void write_node_record(const std::string& path, const std::string& text);

// Null for one that is missing or damaged.
Json read_node_record(const std::string& path);

// `record[key]` if that is a whole number, and not below 0.
std::optional<std::uint64_t> number_member(const Json& record, std::string_view key);

// Renews the host's numbering, if the inventory calls for that.
void record_numbering(const HostPaths& paths, const Inventory& inventory);

}  // namespace rocport::core
