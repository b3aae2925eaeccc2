#include "cli/top/pod_names.hpp"

#include "core/holdings/holder_text.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {

PodNames::PodNames(const std::vector<std::string>& pods, const std::vector<std::string>& containers) {
  // No name of Kubernetes' can hold an underscore.
  for (const std::string& entry : pods) {
    const std::vector<std::string_view> parts = split(entry, '_');
    if (parts.size() != 3 || parts[2].empty()) continue;
    by_uid_[std::string(parts[2])] = {.pod_namespace = std::string(parts[0]), .pod = std::string(parts[1])};
  }
  constexpr std::string_view ending = ".log";
  for (const std::string_view entry : containers) {
    if (!entry.ends_with(ending)) continue;
    const std::vector<std::string_view> parts = split(entry.substr(0, entry.size() - ending.size()), '_');
    const std::size_t dash = parts.back().rfind('-');
    if (parts.size() != 3 || dash == std::string_view::npos || parts[2].ends_with('-')) continue;
    by_container_[std::string(parts[2].substr(dash + 1))] = {.pod_namespace = std::string(parts[1]),
                                                             .pod = std::string(parts[0]),
                                                             .name = std::string(parts[2].substr(0, dash))};
  }
}

void PodNames::complete(Holder& holder) const {
  const auto container = by_container_.find(holder.container);
  const auto pod = by_uid_.find(holder.pod_uid);
  if (container == by_container_.end() && pod == by_uid_.end()) return;
  const Holder& known = container != by_container_.end() ? container->second : pod->second;
  holder.pod_namespace = holder_text(known.pod_namespace);
  holder.pod = holder_text(known.pod);
  if (holder.name.empty()) holder.name = holder_text(known.name);
}

PodNames read_pod_names(const std::string& logs) {
  const auto entries = [&](const char* folder) {
    try {
      return list_directory(logs + folder);
    } catch (const Error&) {
      return std::vector<std::string>();
    }
  };
  return {entries("/pods"), entries("/containers")};
}

}  // namespace rocport::cli
