#include "core/start/engine_names.hpp"

#include "core/start/docker_record.hpp"
#include "core/start/podman_record.hpp"

namespace rocport::inline core {
namespace {

EngineNames annotated_names(const Container& container) {
  const auto first_of = [&](std::initializer_list<std::string_view> keys) {
    for (const std::string_view key : keys) {
      if (const std::string_view value = container.annotation(key); !value.empty()) return std::string(value);
    }
    return std::string();
  };
  // containerd's CRI plugin, CRI-O, nerdctl.
  return {first_of({"io.kubernetes.cri.container-name", "io.kubernetes.container.name", "nerdctl/name"}),
          first_of({"io.kubernetes.cri.image-name", "io.kubernetes.cri-o.ImageName"})};
}

}  // namespace

// Records come first, since the users of Docker and Podman can set any annotation.
EngineNames read_engine_names(const Container& container, std::string_view id, const std::string& bundle) {
  EngineNames names = read_podman_names(id, bundle);
  if (names.name.empty()) names = read_docker_names(container);
  return names.name.empty() ? annotated_names(container) : names;
}

}  // namespace rocport::core
