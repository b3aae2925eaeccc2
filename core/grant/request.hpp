#pragma once

#include "core/config/settings.hpp"
#include "core/grant/container.hpp"

// What a container asks of rocport, by annotation or variable.
namespace rocport::inline core {

// What a container wants beside its GPUs: its own word, else the host's default.
struct ContainerOptions {
  RocmRequest rocm;
  // A group of the image, a gid or "everyone"; empty for none.
  std::string group;
  bool rocm_is_own = false;
  bool group_is_own = false;
};

// The selector as written, or "" where there is none or it does not count: under Kubernetes only the kubelet grants.
std::string_view selector_text(const Container& container, bool accept_variables);

// Whether it asks for the host's ROCm by name, as one with no GPU must. A pod without a GPU gets none.
bool asks_for_rocm(const Container& container, bool accept_variables);

// Whether it has asked for GPUs or ROCm. Any other container must start, whatever goes wrong.
bool makes_request(const Container& container, bool accept_variables);

// Whom the container says it runs for, as written; "" if it does not say. A pod goes by its namespace instead.
std::string_view owner_text(const Container& container, bool accept_variables);

ContainerOptions read_options(const Container& container, const Settings& settings);
// The same with no ROCm, whatever is asked.
ContainerOptions read_group_option(const Container& container, const Settings& settings);

// A sentence for each thing that looks like a request and does not count. `has_gpus` says whether it holds any.
std::vector<std::string> ignored_requests(const Container& container, bool accept_variables, bool has_gpus);

}  // namespace rocport::core
