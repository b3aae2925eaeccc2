#include "tests/fuzz/targets.hpp"

#include <sys/mman.h>

#include <cstdlib>

#include "agent/recorder/tracker_file.hpp"
#include "cdi/spec_file.hpp"
#include "cli/partition/kept.hpp"
#include "cli/vfio/saved.hpp"
#include "core/config/settings.hpp"
#include "core/grant/node_plan.hpp"
#include "core/grant/pod.hpp"
#include "core/grant/request.hpp"
#include "core/grant/spec.hpp"
#include "core/holdings/holding_file.hpp"
#include "core/host/kfd_properties.hpp"
#include "core/start/runtime_call.hpp"
#include "core/sys/error.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "hook/rocm/elf.hpp"
#include "hook/rocm/loader_cache.hpp"
#include "hook/rocm/scan_store.hpp"
#include "hook/state.hpp"
#include "kube/api/access.hpp"
#include "kube/kubelet/device_ids.hpp"
#include "kube/kubelet/watch.hpp"
#include "kube/node_report.hpp"
#include "runtime-config/document.hpp"
#include "runtime-config/records.hpp"
#include "scheduler/request.hpp"
#include "tests/unit/scratch.hpp"
#include "usage/answer.hpp"
#include "usage/period.hpp"
#include "usage/prices.hpp"
#include "usage/report.hpp"

namespace rocport {
namespace {

void promise(bool kept) {
  if (!kept) std::abort();
}

// For input that is known to be good, such as what we wrote ourselves.
template <typename Action>
void without_refusal(const Action& action) {
  try {
    action();
  } catch (const Error&) {
    std::abort();
  }
}

void fuzz_selector(std::string_view text) {
  const Inventory inventory{
      {{.index = 0, .pci_address = "0000:3d:00.0", .partition = 0, .unique_id = 0xabc, .gfx_target = "gfx90a"},
       {.index = 2, .pci_address = "0000:3d:00.0", .partition = 1}}};
  const Selector selector = parse_selector(text);
  promise(selector.kind != Selector::Kind::listed || !select_gpus(selector, inventory).empty());
}

void fuzz_properties(std::string_view text) {
  gfx_target_name(kfd_property(text, "gfx_target_version").value_or(0));
  promise(!kfd_property(text, "domain") || contains(text, "domain "));
  version_text(leading_version(text));
  IdMap(text).outside(1000);
}

void fuzz_group(std::string_view text) {
  promise(!find_group(text, "render") || contains(text, "render"));
}

void fuzz_elf(std::string_view bytes) {
  const Fd file(memfd_create("elf", MFD_CLOEXEC));
  write_all(file.get(), bytes, "elf");
  hook::read_elf(file, "elf");
}

void fuzz_loader_cache(std::string_view bytes) {
  hook::LoaderCache cache = hook::parse_loader_cache(bytes, "cache");
  hook::sort_for_loader(cache);
  const std::string written = hook::write_loader_cache(cache);
  without_refusal([&] { promise(hook::parse_loader_cache(written, "cache").entries == cache.entries); });
}

void fuzz_arguments(std::string_view text) {
  promise(!parse_runtime_call(split(text, ' ')).creates || contains(text, "create") || contains(text, "run"));
}

// An editor may refuse a text that it cannot parse, or whose keys are of the wrong kind, but not its own work.
template <typename Edit>
std::string edited(const Edit& edit) {
  try {
    return edit();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    promise(!message.starts_with("cannot edit") && !message.starts_with("the edited copy"));
    throw;
  }
}

// Text, a NUL, and what an operator has made of the edited file since.
template <runtime_config::Syntax Kind>
void fuzz_edit(std::string_view text) {
  const std::string_view original = take_field(text, '\0');
  const Json patch = parse_json(R"({"runtimes":{"rocport":{"path":"/a b"}},"a":{"on":true,"old":null}})", "patch");
  const std::string written = edited([&] { return runtime_config::patch_document(Kind, original, patch, "file"); });
  without_refusal([&] {
    promise(runtime_config::patch_document(Kind, written, patch, "file") == written);
    promise(runtime_config::revert_document(Kind, original, written, written, "file") == original);
  });
  edited([&] { return runtime_config::without_our_runtime(Kind, written, "file"); });
  edited([&] { return runtime_config::revert_document(Kind, original, written, text, "file"); });
}

void fuzz_settings(std::string_view text) {
  salvage_runtime(text);
  parse_settings(text, "settings");
}

void fuzz_spec(std::string_view text) {
  Json spec;
  const std::optional<Container> container = parse_spec(text, "spec", spec);
  if (!container) return;
  const std::string written = dump_json(spec);
  // Compared as text: equal keys that hold U+FFFD are kept.
  without_refusal([&] { promise(dump_json(parse_json(written, "spec")) == written); });
  concerns_us(*container);
  pod_uid_of(*container);
  is_build_step(*container);
  mount_over(container->mounts, kKfdPath);
  read_options(*container, {});
}

void fuzz_state(std::string_view text) {
  const hook::OciState state = hook::parse_state(text);
  promise(state.pid >= 0 && state.bundle.starts_with('/'));
}

// What was read can be written, and reading that changes nothing more.
template <typename Read, typename Write>
void check_round_trip(std::string_view text, const Read& read, const Write& write) {
  const std::string written = write(read(text));
  without_refusal([&] { promise(write(read(written)) == written); });
}

void fuzz_scan(std::string_view bytes) {
  check_round_trip(bytes, hook::decode_scan, hook::encode_scan);
}

// A file's name, a line end, and its text.
void fuzz_holding(std::string_view text) {
  const std::optional<HoldingKey> key = parse_holding_name(take_field(text, '\n'));
  if (!key) fail("that names no holding");
  const Holding holding = parse_holding(*key, text);
  without_refusal([&] {
    const Holding again = parse_holding(*key, holding_text(holding));
    promise(again.gpus == holding.gpus && again.since.wall_ms == holding.since.wall_ms);
  });
}

void fuzz_tracker(std::string_view text) {
  check_round_trip(
      text, [](std::string_view stored) { return agent::parse_tracker_state(stored, "tracker"); }, agent::tracker_text);
}

void fuzz_node_report(std::string_view text) {
  const kube::NodeReport report = kube::read_node_report(text);
  for (const kube::ReportedGpu& gpu : report.gpus) promise(gpu.free_gib() <= gpu.total_gib);
  without_refusal(
      [&] { promise(kube::read_node_report(kube::write_node_report(report)).gpus.size() == report.gpus.size()); });
}

void fuzz_checkpoint(std::string_view text) {
  kube::PodUids uids;
  without_refusal([&] { uids = kube::parse_checkpoint(text).uids; });
  if (uids.empty()) fail("the checkpoint has no device of ours");
  for (const auto& [device, uid] : uids) {
    if (const auto share = kube::parse_share_id(device.second)) promise(device.second.starts_with(share->gpu_name));
  }
}

void fuzz_pod(std::string_view text) {
  for (const scheduler::MemoryDemand& demand : scheduler::read_pod(parse_json(text, "pod")).demands) {
    promise(demand.opening_gib <= demand.gib);
  }
}

// A space at the end keeps a request from the short cut for plain names, which must not change what is read.
void fuzz_extender_request(std::string_view text) {
  const auto nodes_of = [](std::string_view body) -> std::optional<std::vector<std::string>> {
    try {
      return scheduler::read_candidates(body).nodes;
    } catch (const Error&) {
      return std::nullopt;
    }
  };
  const auto nodes = nodes_of(text);
  promise(nodes == nodes_of(std::string(text) + " "));
  if (!nodes) scheduler::read_binding(text);
}

void fuzz_cdi_spec(std::string_view text) {
  cdi::SpecFile file;
  without_refusal([&] { file = cdi::parse_spec_file(std::string(text), "spec"); });
  promise(file.error.empty() || file.devices.empty());
  if (!file.error.empty()) fail("{}", file.error);
}

void fuzz_period(std::string_view text) {
  const std::string_view from = take_field(text, '\n');
  usage::parse_period(from, text);
}

void fuzz_prices(std::string_view bytes) {
  usage::parse_prices(bytes, "prices");
}

// "SIZE" in the answer's first line stands for the size of the rest, which few mutations would get right.
void fuzz_usage_answer(std::string_view text) {
  std::string sent(text);
  if (const std::size_t at = sent.find("SIZE"); at != std::string::npos) {
    take_field(text, '\n');
    sent.replace(at, 4, std::to_string(text.size()));
  }
  usage::UsageReport report({{.grouping = usage::parse_grouping("container")}, usage::parse_prices("*,2", "prices")});
  const usage::UsageAnswer answer(sent, report.request().grouping);
  usage::find_lapses(answer.head().coverage, {}, {});
  answer.add_to(report.tallies());
  report.finish();
  usage::Wide cost = 0;
  const usage::ReportLine total = report.for_each_line([&](const usage::ReportLine& line) { cost += line.cost; });
  promise(total.cost == cost);
}

// For the parsers that open their own file.
const Scratch& scratch() {
  static const Scratch folder;
  return folder;
}

void fuzz_kubeconfig(std::string_view text) {
  promise(!kube::read_kubeconfig(scratch().write("kubeconfig", text)).server.empty());
}

void fuzz_undo_records(std::string_view text) {
  scratch().write("configure/undo.json", text);
  runtime_config::records_text(runtime_config::read_records({.state = scratch().path()}));
}

// Both fields are written back between quotes.
void fuzz_kept_modes(std::string_view text) {
  for (const auto& [address, kept] : cli::parse_kept_modes(text, "modes")) {
    promise((address + kept.device + kept.mode).find_first_of("/\"\\\n") == std::string::npos);
  }
}

void fuzz_vfio_gpus(std::string_view text) {
  scratch().write("vfio-gpus", text);
  for (const auto& [address, id] : cli::read_saved_gpus({.settings = scratch().path("config.toml")})) {
    promise(!contains(address + id, "/"));
  }
}

}  // namespace

const std::map<std::string_view, FuzzTarget>& fuzz_targets() {
  static const std::map<std::string_view, FuzzTarget> targets = {{"selector", fuzz_selector},
                                                                 {"properties", fuzz_properties},
                                                                 {"group", fuzz_group},
                                                                 {"elf", fuzz_elf},
                                                                 {"loader-cache", fuzz_loader_cache},
                                                                 {"arguments", fuzz_arguments},
                                                                 {"json-edit", fuzz_edit<runtime_config::Syntax::json>},
                                                                 {"toml-edit", fuzz_edit<runtime_config::Syntax::toml>},
                                                                 {"settings", fuzz_settings},
                                                                 {"spec", fuzz_spec},
                                                                 {"state", fuzz_state},
                                                                 {"scan", fuzz_scan},
                                                                 {"holding", fuzz_holding},
                                                                 {"tracker", fuzz_tracker},
                                                                 {"node-report", fuzz_node_report},
                                                                 {"checkpoint", fuzz_checkpoint},
                                                                 {"pod", fuzz_pod},
                                                                 {"extender-request", fuzz_extender_request},
                                                                 {"cdi-spec", fuzz_cdi_spec},
                                                                 {"period", fuzz_period},
                                                                 {"prices", fuzz_prices},
                                                                 {"usage-answer", fuzz_usage_answer},
                                                                 {"kubeconfig", fuzz_kubeconfig},
                                                                 {"undo-records", fuzz_undo_records},
                                                                 {"kept-modes", fuzz_kept_modes},
                                                                 {"vfio-gpus", fuzz_vfio_gpus}};
  return targets;
}

}  // namespace rocport
