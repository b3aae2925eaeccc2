#pragma once

#include <array>
#include <string_view>

namespace rocport::runtime_config {

enum class Engine { docker, containerd, crio, podman };

constexpr std::array kEngines = {Engine::docker, Engine::containerd, Engine::crio, Engine::podman};

// As `rocport configure` spells it.
constexpr std::string_view name_of(Engine engine) {
  constexpr std::array<std::string_view, kEngines.size()> names = {"docker", "containerd", "crio", "podman"};
  return names.at(static_cast<std::size_t>(engine));
}

// What every engine calls the shim.
constexpr const char* kRuntimeName = "rocport";

constexpr std::size_t kLargestConfig = std::size_t{16} << 20;

}  // namespace rocport::runtime_config
