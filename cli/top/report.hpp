#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/top/sample.hpp"
#include "core/sys/json_fwd.hpp"

// A sample in words and in JSON, for `rocport list` and `rocport top` alike.
namespace rocport::cli {

// "healthy", "unhealthy" or "vanished".
std::string_view health_word(const node::GpuStatus& status);

// Each is "-" where there is no figure. A load can also be "asleep".
std::string load_text(const CardGauges& gauges);
std::string power_text(const CardGauges& gauges);
std::string temperature_text(const CardGauges& gauges);
std::string gib_text(std::optional<std::uint64_t> bytes);

// Rising indices, as "0-7,12".
std::string index_ranges(const std::vector<unsigned>& indices);

// As "ml/train-0", or by its UID where the name is unknown. Empty outside a pod.
std::string pod_text(const Holder& holder);
// A container's name, else the start of its id; a process's name.
std::string consumer_name(const Consumer& consumer);

// What is wrong with a GPU or keeps it off offer, as "Unhealthy: GPU 0-7: …". Those with one cause share a line.
std::vector<std::string> gpu_remarks(std::span<const GpuUse> gpus);
// Why there is no GPU, and a line for each that containers cannot have. The table already has those that vanished.
std::vector<std::string> absence_remarks(const UseSample& sample);
// Both, a line each.
std::string remarks_text(const UseSample& sample);

// The keys with which a GPU's entry begins.
Json identity_json(const Gpu& gpu);
// Adds the keys for model, health and use.
void add_state_json(Json& entry, const GpuUse& use, const node::NodeSnapshot& node);
Json absence_json(const UnavailableGpu& absent);

// For `rocport top --once` and `--json`.
std::string sample_text(const UseSample& sample);
std::string sample_json(const UseSample& sample);

}  // namespace rocport::cli
