#pragma once

#include "core/grant/container.hpp"

// What a spec does not tell, read from Docker's own record of the container. Each is false or empty under any other
// engine, and if the record cannot be read.
namespace rocport::inline core {

// A step of the legacy builder.
bool is_docker_build_step(const Container& container);

// `--device` names /dev/kfd or something of /dev/dri. Under --privileged the spec lists every node either way.
bool docker_names_gpu_nodes(const Container& container);

// The image is as the user wrote it.
EngineNames read_docker_names(const Container& container);

}  // namespace rocport::core
