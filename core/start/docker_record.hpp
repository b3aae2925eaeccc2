#pragma once

#include "core/grant/container.hpp"
#include "core/sys/json_fwd.hpp"

// What a spec does not tell, read from Docker's own record of the container. Each is false or empty under any other
// engine, and if the record cannot be read.
namespace rocport::inline core {

// A step of the legacy builder.
bool is_docker_build_step(const Container& container);

// `--device` names /dev/kfd or something of /dev/dri. Under --privileged the spec lists every node either way.
bool docker_names_gpu_nodes(const Container& container);

// Docker serves each `--gpus`, and each of Compose's devices, by one more AMD_VISIBLE_DEVICES after the variables of
// its record. Returns one selector for all of those, or nothing if it has added none.
std::optional<std::string> selector_added_by_docker(const Json& spec_variables, const Json& recorded_variables);

// That selector is the user's word and never the image's, so it counts as the annotation unless there is one.
void take_docker_request(const Json& spec, Container& container);

// The image is as the user wrote it.
EngineNames read_docker_names(const Container& container);

}  // namespace rocport::core
