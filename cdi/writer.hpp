#pragma once

#include <optional>
#include <string>

#include "cdi/terms.hpp"
#include "core/sys/output.hpp"

// The only code that writes or removes a CDI spec.
namespace rocport::cdi {

enum class Lasting { for_good, until_reboot };

// Atomically and readable by all. Returns false, and writes nothing, if it is so already.
bool install_cdi_spec(const std::string& path, const std::string& text, Lasting lasting = Lasting::for_good);

struct WantedSpec {
  // Nothing if the host has no GPU to name.
  std::optional<std::string> text;
  std::string why_none;
};

// For a command: what the spec at `path` should be now. GPUs that exist but cannot be read are an error, not an empty
// host.
WantedSpec wanted_cdi_spec(const HostPaths& paths, const std::string& path);

// Writes the spec, or with none wanted removes the one that rocport wrote. Returns a line that says what was done.
std::string apply_cdi_spec(const std::string& path, const WantedSpec& wanted);

// The same for a daemon, which calls keep() with each snapshot.
class SpecKeeper {
 public:
  // `hook_flag` is empty unless --hook-path was given.
  SpecKeeper(HostPaths paths, std::string path, std::string hook_flag)
      : paths_(std::move(paths)), path_(std::move(path)), hook_flag_(std::move(hook_flag)) {}

  // Returns the path of the hook that the spec names.
  std::string keep(const Inventory& inventory, const Settings& settings);

 private:
  HostPaths paths_;
  std::string path_;
  std::string hook_flag_;
  HeldWish wish_;
  LogOnce unheard_;
  LogOnce outranked_;
};

}  // namespace rocport::cdi
