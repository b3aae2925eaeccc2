#include "kube/node_report.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/json.hpp"

namespace rocport::kube {
namespace {

constexpr int kReportVersion = 1;

// Far above any GPU, and low enough that no sum over a cluster overflows.
constexpr std::uint64_t kLargestGib = std::uint64_t{1} << 20;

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

// Version 1 writes a whole GPU as its size.
Assignment read_holder(const Json& entry, const ReportedGpu& gpu) {
  const std::string pod = report_text(entry, "pod");
  const std::size_t slash = pod.find('/');
  const unsigned gib = report_gib(entry, "gib");
  return {{slash == std::string::npos ? "" : pod.substr(0, slash), pod.substr(slash + 1), "",
           report_text(entry, "container")},
          gpu.name,
          !gpu.shared && gib == gpu.total_gib ? Portion() : Portion::memory(gib)};
}

}  // namespace

std::uint64_t ReportedGpu::free_gib() const {
  std::uint64_t left = total_gib;
  for (const Assignment& each : holders) left -= std::min<std::uint64_t>(left, each.portion.gib_of(total_gib));
  return left;
}

std::string write_node_report(NodeReport report) {
  Json gpus = Json::array();
  for (ReportedGpu& gpu : report.gpus) {
    std::ranges::sort(gpu.holders, {}, [](const Assignment& each) {
      return std::pair(each.holder.qualified_pod(), each.holder.container);
    });
    Json holders = Json::array();
    for (const auto& [holder, name, portion] : gpu.holders) {
      holders.push_back(
          {{"pod", holder.qualified_pod()}, {"container", holder.container}, {"gib", portion.gib_of(gpu.total_gib)}});
    }
    gpus.push_back({{"name", gpu.name},
                    {"model", gpu.model},
                    {"pool", gpu.shared ? "shared" : "whole"},
                    {"total_gib", gpu.total_gib},
                    {"free_gib", gpu.free_gib()},
                    {"healthy", gpu.healthy},
                    {"holders", std::move(holders)}});
  }
  return dump_json({{"version", kReportVersion}, {"gpus", std::move(gpus)}});
}

NodeReport read_node_report(std::string_view text) {
  const Json root = parse_json(text, fmt::format("the annotation {}", kReportAnnotation));
  if (member(root, "version") != kReportVersion) {
    fail("the annotation {} is not of version {}; run one release of rocport throughout the cluster", kReportAnnotation,
         kReportVersion);
  }
  NodeReport report;
  for (const Json& entry : report_field(root, "gpus", Json::value_t::array)) {
    ReportedGpu gpu{.name = report_text(entry, "name"),
                    .model = report_text(entry, "model"),
                    .shared = report_text(entry, "pool") == "shared",
                    .total_gib = report_gib(entry, "total_gib"),
                    .healthy = report_field(entry, "healthy", Json::value_t::boolean)};
    for (const Json& holder : report_field(entry, "holders", Json::value_t::array)) {
      gpu.holders.push_back(read_holder(holder, gpu));
    }
    report.gpus.push_back(std::move(gpu));
  }
  return report;
}

NodeReport report_of_node(const Json& node) {
  const std::string_view text = text_member(member(member(node, "metadata"), "annotations"), kReportAnnotation);
  return text.empty() ? NodeReport() : read_node_report(text);
}

}  // namespace rocport::kube
