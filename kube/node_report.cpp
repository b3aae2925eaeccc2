#include "kube/node_report.hpp"

#include <algorithm>
#include <set>

#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"
#include "core/sys/json.hpp"

namespace rocport::kube {
namespace {

constexpr int kReportVersion = 1;

// Far above any GPU, and low enough that no sum over a cluster overflows.
constexpr std::uint64_t kLargestGib = std::uint64_t{1} << 20;

// All of a Node's annotations may have 256 KiB.
constexpr std::size_t kLargestFullReport = kMiB / 8;

const Json& report_field(const Json& object, std::string_view key, Json::value_t type) {
  const Json& value = member(object, key);
  if (value.type() != type) fail("the annotation {} has no valid \"{}\"", kReportAnnotation, key);
  return value;
}

std::string report_text(const Json& object, std::string_view key) {
  return report_field(object, key, Json::value_t::string);
}

unsigned report_gib(const Json& object, std::string_view key) {
  const std::uint64_t gib = report_field(object, key, Json::value_t::number_unsigned);
  if (gib > kLargestGib) fail("the annotation {} has an impossible \"{}\" of {}", kReportAnnotation, key, gib);
  return gib;
}

// What later releases added is never a reason to refuse a report.
std::uint32_t optional_number(const Json& object, std::string_view key) {
  return whole_number<std::uint32_t>(member(object, key)).value_or(0);
}

Holder holder_named(const std::string& pod, std::string container) {
  const std::size_t slash = pod.find('/');
  return {slash == std::string::npos ? "" : pod.substr(0, slash), pod.substr(slash + 1), "", std::move(container)};
}

// What the first release makes of a holder's "gib", which for a whole GPU or a time slice is the GPU's size.
Portion portion_by_size(unsigned gib, const ReportedGpu& gpu) {
  return !gpu.shared && gib == gpu.total_gib ? Portion() : Portion::memory(gib);
}

Json holder_json(const Holder& holder, Portion portion, const ReportedGpu& gpu) {
  const unsigned gib = portion.gib_of(gpu.total_gib);
  Json entry = {{"pod", holder.qualified_pod()}, {"container", holder.container}, {"gib", gib}};
  if (portion.kind == Portion::Kind::time) {
    entry["slice_of"] = portion.amount;
  } else if (portion != portion_by_size(gib, gpu)) {
    entry["whole"] = portion.is_whole();
  }
  return entry;
}

// A claim is one holder, so that a reader that knows no claims counts it once.
Json claim_json(const ClaimedPart& part, const ReportedGpu& gpu, bool with_other_pods) {
  Json entry = holder_json(part.users.front(), part.portion.value_or(Portion()), gpu);
  entry["claim"] = part.claim;
  std::set<std::string> others;
  for (const Holder& user : part.users) others.insert(user.pod);
  others.erase(part.users.front().pod);
  if (with_other_pods && !others.empty()) entry["other_pods"] = others;
  return entry;
}

void read_holder(const Json& entry, ReportedGpu& gpu) {
  const Holder holder = holder_named(report_text(entry, "pod"), report_text(entry, "container"));
  const unsigned gib = report_gib(entry, "gib");
  Portion portion = portion_by_size(gib, gpu);
  if (entry.contains("whole")) portion = entry["whole"] == true ? Portion() : Portion::memory(gib);
  if (entry.contains("slice_of")) portion = Portion::time_slice(std::max(report_gib(entry, "slice_of"), 1U));
  if (!entry.contains("claim")) return gpu.holders.push_back({holder, gpu.name, portion});
  ClaimedPart part{.claim = report_text(entry, "claim"), .gpu = gpu.name, .portion = portion, .users = {holder}};
  for (const Json& pod : member(entry, "other_pods")) {
    if (pod.is_string()) part.users.push_back({holder.pod_namespace, pod});
  }
  gpu.claims.push_back(std::move(part));
}

std::string text_of_report(const NodeReport& report, bool with_other_pods) {
  Json gpus = Json::array();
  for (const ReportedGpu& gpu : report.gpus) {
    Json holders = Json::array();
    for (const Assignment& each : gpu.holders) holders.push_back(holder_json(each.holder, each.portion, gpu));
    for (const ClaimedPart& part : gpu.claims) holders.push_back(claim_json(part, gpu, with_other_pods));
    gpus.push_back({{"name", gpu.name},
                    {"model", gpu.model},
                    {"pool", gpu.pool()},
                    {"total_gib", gpu.total_gib},
                    {"free_gib", gpu.free_gib()},
                    // Earlier releases know no other way to keep shares off a GPU.
                    {"healthy", gpu.healthy && gpu.offered},
                    {"holders", std::move(holders)}});
    if (gpu.replicas != 0) gpus.back()["replicas"] = gpu.replicas;
    if (!gpu.offered) gpus.back()["offered"] = false;
    if (!gpu.fault.empty()) gpus.back()["fault"] = gpu.fault;
    if (!gpu.reason.empty()) gpus.back()["reason"] = gpu.reason;
  }
  Json root = {{"version", kReportVersion}, {"gpus", std::move(gpus)}};
  if (report.dra) root["dra"] = true;
  if (report.time != 0) root.update({{"time", report.time}, {"heartbeat_seconds", report.heartbeat_seconds}});
  if (report.stopped) root["stopped"] = true;
  return dump_json(root);
}

}  // namespace

std::vector<Portion> ReportedGpu::portions() const {
  std::vector<Portion> all;
  all.reserve(holders.size() + claims.size());
  for (const Assignment& each : holders) all.push_back(each.portion);
  for (const ClaimedPart& part : claims) all.push_back(part.portion.value_or(Portion()));
  return all;
}

std::uint64_t ReportedGpu::free_gib() const {
  std::uint64_t left = total_gib;
  for (const Portion each : portions()) left -= std::min<std::uint64_t>(left, each.gib_of(total_gib));
  return left;
}

bool NodeReport::is_stale(std::int64_t now) const {
  // For the write to arrive, and for clocks that differ a little.
  constexpr std::int64_t leeway = 10;
  return stopped || (time != 0 && now - time > 2 * std::int64_t{heartbeat_seconds} + leeway);
}

std::string write_node_report(NodeReport report) {
  for (ReportedGpu& gpu : report.gpus) {
    std::ranges::sort(gpu.holders, {}, [](const Assignment& each) {
      return std::pair(each.holder.qualified_pod(), each.holder.container);
    });
  }
  const std::string text = text_of_report(report, true);
  return text.size() <= kLargestFullReport ? text : text_of_report(report, false);
}

NodeReport read_node_report(std::string_view text) {
  const Json root = parse_json(text, fmt::format("the annotation {}", kReportAnnotation));
  if (member(root, "version") != kReportVersion) {
    fail("the annotation {} is not of version {}; run one release of rocport throughout the cluster", kReportAnnotation,
         kReportVersion);
  }
  NodeReport report{.dra = member(root, "dra") == true,
                    .time = optional_number(root, "time"),
                    .heartbeat_seconds = optional_number(root, "heartbeat_seconds"),
                    .stopped = member(root, "stopped") == true};
  for (const Json& entry : report_field(root, "gpus", Json::value_t::array)) {
    ReportedGpu gpu{.name = report_text(entry, "name"),
                    .model = report_text(entry, "model"),
                    .shared = report_text(entry, "pool") == "shared",
                    .total_gib = report_gib(entry, "total_gib"),
                    .healthy = report_field(entry, "healthy", Json::value_t::boolean)};
    gpu.offered = member(entry, "offered") != false;
    gpu.fault = text_member(entry, "fault");
    gpu.reason = text_member(entry, "reason");
    if (!gpu.offered) gpu.healthy = gpu.fault.empty();
    if (entry.contains("replicas") && !gpu.shared) gpu.replicas = report_gib(entry, "replicas");
    for (const Json& holder : report_field(entry, "holders", Json::value_t::array)) read_holder(holder, gpu);
    report.gpus.push_back(std::move(gpu));
  }
  return report;
}

NodeReport report_of_node(const Json& node) {
  const std::string_view text = text_member(member(member(node, "metadata"), "annotations"), kReportAnnotation);
  return text.empty() ? NodeReport() : read_node_report(text);
}

}  // namespace rocport::kube
