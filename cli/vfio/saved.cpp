#include "cli/vfio/saved.hpp"

#include <algorithm>

#include "cli/vfio/boot_file.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

// In `shape`, x stands for a hex digit.
bool has_shape(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text, shape, [](char found, char wanted) {
    return wanted == 'x' ? contains("0123456789abcdef", {&found, 1}) : found == wanted;
  });
}

// Beside the settings, since /var may not be mounted when it is needed.
std::string saved_gpus_path(const HostPaths& paths) {
  return parent_of(paths.settings) + "/vfio-gpus";
}

}  // namespace

SavedGpus read_saved_gpus(const HostPaths& paths) {
  const std::string path = saved_gpus_path(paths);
  const std::string text = lower_case(read_file_if_present(path, kMiB).value_or(""));
  std::string_view rest = text;
  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  const char line_end = contains(rest, "\n") ? '\n' : '\r';
  SavedGpus gpus;
  for (unsigned number = 1; !rest.empty(); ++number) {
    std::string_view whole = take_field(rest, line_end);
    const std::string_view line = trim(take_field(whole, '#'));
    if (line.empty()) continue;
    const std::string_view address = line.substr(0, line.find_first_of(" \t"));
    const std::string_view id = trim(line.substr(address.size()));
    if (!(has_shape(address, "xxxx:xx:xx.x") || has_shape(address, "xxxxx:xx:xx.x")) || !has_shape(id, "xxxx:xxxx")) {
      fail("{}, line {}: {} is not an address and an id, as in \"0000:3d:00.0 1002:740f\"", path, number, quote(line));
    }
    gpus[std::string(address)] = id;
  }
  return gpus;
}

void write_saved_gpus(const HostPaths& paths, const SavedGpus& gpus) {
  if (gpus == read_saved_gpus(paths)) return;
  const std::string path = saved_gpus_path(paths);
  if (gpus.empty()) return put_boot_file({path, std::nullopt});
  std::string text = "# GPUs for virtual machines. `rocport vfio bind --persist` and `unbind` rewrite this file.\n";
  for (const auto& [address, id] : gpus) text += fmt::format("{} {}\n", address, id);
  put_boot_file({path, text});
}

}  // namespace rocport::cli
