#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/grant/hook_entry.hpp"
#include "core/holdings/assignment.hpp"
#include "core/holdings/process_identity.hpp"

// One container run's file under /run/rocport. It is written once, whole, and never changed.
namespace rocport::inline core {

// The wall clock says when; the steady one, which nobody can set and which stops with the host, says for how long.
struct Instant {
  std::int64_t wall_ms = 0;
  std::int64_t steady_ms = 0;

  bool operator==(const Instant&) const = default;
};

Instant read_clocks();

// What a file's name says, so that the dead can be told from the living with no file opened.
struct HoldingKey {
  ProcessIdentity process;
  // Set aside by "any:N" for a container that is still being created. Never billed.
  bool reserved = false;

  bool operator==(const HoldingKey&) const = default;
};

struct Holding {
  HoldingKey key;
  Holder holder;
  // As door_name() spells it.
  std::string door;
  bool kubernetes = false;
  std::string pid_namespace;
  Instant since;
  // Stable names.
  std::vector<std::string> gpus;

  // All are whole: the hook cannot know the size of a share.
  std::vector<Assignment> assignments() const;
  bool holds(std::string_view gpu_name) const;
  bool operator==(const Holding&) const = default;
};

// New files appear here, by a rename.
std::string holdings_folder(const HostPaths& paths);
// Where the files of ended containers wait while the agent is away, out of the way of container starts.
std::string ended_holdings_folder(const HostPaths& paths);
std::string holding_name(const HoldingKey& key);
// Nothing for a name that is not a holding's.
std::optional<HoldingKey> parse_holding_name(std::string_view name);

std::string holding_text(const Holding& holding);
// Skips fields that it does not know; another version is an error.
Holding parse_holding(const HoldingKey& key, std::string_view text);

// Nothing if the file has gone.
std::optional<Holding> read_holding(const std::string& folder, const HoldingKey& key);

}  // namespace rocport::core
