#include "cli/kubectl/roster.hpp"

#include <algorithm>
#include <set>

#include "cli/kubectl/offers.hpp"
#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "kube/node_report.hpp"

namespace rocport::cli {
namespace {

std::int64_t creation_of(const Json& object) {
  return usage::parse_time("creationTimestamp", text_member(member(object, "metadata"), "creationTimestamp"))
      .value_or(0);
}

// None if the cluster has no DRA, or will not tell.
std::set<std::string> nodes_with_dra_gpus(const std::function<Json(const std::string& path)>& get) {
  std::set<std::string> nodes;
  try {
    for (const auto& [name, devices] : dra_devices_by_node(get)) nodes.insert(name);
  } catch (const kube::ApiError& error) {
    if (error.status() != 403 && error.status() != 404) {
      log_event("a node with DRA and no agent may go unnoticed: {}", error.what());
    }
  }
  return nodes;
}

void expect_node(const Json& node, const std::set<std::string>& with_dra, ExpectedNodes& nodes) {
  const Json& metadata = member(node, "metadata");
  const std::string name(text_member(metadata, "name"));
  ExpectedNode expected{.created_ms = creation_of(node)};
  try {
    expected.address = kube::usage_address_of(node);
    if (!expected.address) {
      const bool has_report = !text_member(member(metadata, "annotations"), kube::kReportAnnotation).empty();
      if (!offers_gpus(node) && !with_dra.contains(name) && !has_report) return;
      fail("it has GPUs, and no agent of this release with access to the API server");
    }
  } catch (const Error& error) {
    expected.silence = error.what();
  }
  nodes[name] = std::move(expected);
}

// The last month of the period in which the roster has it.
std::optional<RosterMonth> last_month_within(const ExpectedNode& node, const usage::Period& period) {
  std::optional<RosterMonth> last;
  for (const RosterMonth& each : node.months) {
    if (each.entered_ms >= period.end() || each.month.end_ms <= period.start()) continue;
    if (!last || each.entered_ms > last->entered_ms) last = each;
  }
  return last;
}

}  // namespace

ExpectedNodes find_expected_nodes(kube::ApiClient& api, const std::string& usage_namespace) {
  const auto get = [&](const std::string& path) { return api.get(path); };
  ExpectedNodes nodes;
  const std::set<std::string> with_dra = nodes_with_dra_gpus(get);
  kube::list_in_pages(get, "/api/v1/nodes", [&](const Json& node) { expect_node(node, with_dra, nodes); });
  // Only these are trusted: a tenant can make a ConfigMap with any label in a namespace of their own.
  std::set<std::string> namespaces;
  for (const auto& [name, node] : nodes) {
    if (node.address) namespaces.insert(node.address->usage_namespace);
  }
  if (!usage_namespace.empty()) namespaces.insert(usage_namespace);
  if (namespaces.empty()) namespaces.insert("rocport");
  for (const std::string& each : namespaces) {
    const std::string path = fmt::format("/api/v1/namespaces/{}/configmaps?labelSelector={}", kube::url_encoded(each),
                                         kube::url_encoded(kube::kRosterLabel));
    kube::list_in_pages(get, path, [&](const Json& entry) {
      const std::string name(text_member(member(entry, "data"), "node"));
      const std::string_view month = text_member(member(member(entry, "metadata"), "labels"), kube::kRosterLabel);
      const std::optional<std::int64_t> start_ms = usage::parse_time(kube::kRosterLabel, month);
      if (!name.empty() && start_ms) nodes[name].months.push_back({usage::month_of(*start_ms), creation_of(entry)});
    });
  }
  return nodes;
}

std::vector<usage::Lapse> check_coverage(const ExpectedNodes& nodes, usage::Coverage coverage,
                                         const usage::Period& period, usage::GapTolerance tolerance) {
  std::vector<usage::Lapse> lapses;
  for (const auto& [name, node] : nodes) {
    if (node.answered_ms || coverage.nodes.contains(name)) {
      // An agent enters the roster a moment before it begins its books.
      for (const RosterMonth& each : node.months) coverage.nodes[name].began_by(each.entered_ms + usage::kLongestGapMs);
    }
    const std::int64_t reached_ms =
        coverage.nodes.contains(name) ? coverage.nodes[name].watched_until().value_or(0) : 0;
    const std::optional<RosterMonth> last = last_month_within(node, period);
    if (node.answered_ms) {
      coverage.nodes[name].began_by(*node.answered_ms);
      // Its record should reach the present.
      coverage.nodes[name].watches.push_back({*node.answered_ms, *node.answered_ms, node.behind});
    } else if (node.created_ms) {
      const bool came_later = *node.created_ms >= period.end() && !last;
      if (!came_later && reached_ms < period.end()) {
        lapses.push_back({name, "silent", "does not answer: " + node.silence});
      }
    } else if (last && reached_ms < last->entered_ms) {
      lapses.push_back(
          {name, "left",
           fmt::format("has left the cluster, and had GPUs in {}; add its ledger file", last->month.name)});
    }
  }
  std::ranges::move(usage::find_lapses(coverage, period, tolerance), std::back_inserter(lapses));
  std::ranges::stable_sort(lapses, {}, &usage::Lapse::node);
  return lapses;
}

}  // namespace rocport::cli
