#pragma once

#include "core/grant/container.hpp"

// Two things that a spec does not tell, read from Docker's own record of the container. Both are false under any other
// engine, and if the record cannot be read.
namespace rocport::inline core {

// A step of the legacy builder.
bool is_docker_build_step(const Container& container);

// `--device` names /dev/kfd or something of /dev/dri. Under --privileged the spec lists every node either way.
bool docker_names_gpu_nodes(const Container& container);

}  // namespace rocport::core
