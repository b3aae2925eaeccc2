#include "cli/kubectl/survey.hpp"

#include <algorithm>
#include <ctime>
#include <set>

#include "cli/kubectl/bookings.hpp"
#include "cli/kubectl/kubectl.hpp"
#include "cli/kubectl/offers.hpp"
#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "kube/api/client.hpp"

namespace rocport::cli {
namespace {

using Getter = std::function<Json(const std::string& path)>;

constexpr std::string_view kNoReport =
    "it offers GPUs but reports none; run rocport-agent there, with access to the API server";
// Up to here a request for each node's pods is less than one for the whole cluster's.
constexpr std::size_t kFewNodes = 8;

// The scheduler goes by the taints, which follow the condition a little later.
bool is_ready(const Json& node) {
  const auto says_no = [](const Json& each) {
    return text_member(each, "type") == "Ready" && text_member(each, "status") != "True";
  };
  const auto keeps_off = [](const Json& each) {
    const std::string_view key = text_member(each, "key");
    return key == "node.kubernetes.io/not-ready" || key == "node.kubernetes.io/unreachable";
  };
  const Json& conditions = member(member(node, "status"), "conditions");
  const Json& taints = member(member(node, "spec"), "taints");
  return std::none_of(conditions.begin(), conditions.end(), says_no) &&
         std::none_of(taints.begin(), taints.end(), keeps_off);
}

// `others` gets the names of those that show no sign of a GPU.
void add_node(const Json& object, std::vector<NodeOverview>& nodes, std::set<std::string>& others) {
  const std::string name(text_member(member(object, "metadata"), "name"));
  try {
    NodeOverview node{.name = name,
                      .schedulable = member(member(object, "spec"), "unschedulable") != true,
                      .ready = is_ready(object),
                      .report = kube::report_of_node(object),
                      .allocatable = amounts_in(member(member(object, "status"), "allocatable"))};
    const std::int64_t now = std::time(nullptr);
    if (node.report.time != 0) node.age = std::max<std::int64_t>(now - node.report.time, 0);
    node.stale = node.report.is_stale(now);
    if (!node.report.gpus.empty()) {
      nodes.push_back(std::move(node));
    } else if (offers_gpus(object)) {
      fail("{}", kNoReport);
    } else {
      others.insert(name);
    }
  } catch (const Error& error) {
    log_event("node {} is left out: {}", quote(name), error.what());
  }
}

std::vector<NodeOverview> read_nodes(const Getter& get, const std::vector<std::string>& named,
                                     const std::string& selector, std::set<std::string>& others) {
  std::vector<NodeOverview> nodes;
  if (named.empty()) {
    kube::list_in_pages(get, "/api/v1/nodes?labelSelector=" + kube::url_encoded(selector),
                        [&](const Json& node) { add_node(node, nodes, others); });
  } else if (!selector.empty()) {
    throw UsageError("give node names or --selector, not both");
  }
  std::set<std::string> names;
  for (const std::string& name : named) {
    names.insert(name.starts_with("node/") ? name.substr(name.find('/') + 1) : name);
  }
  for (const std::string& name : names) add_node(get("/api/v1/nodes/" + kube::url_encoded(name)), nodes, others);
  return nodes;
}

bool has_dra(const NodeOverview& node) {
  return node.report.dra;
}

void read_slices(const Getter& get, std::vector<NodeOverview>& nodes, const std::set<std::string>& others) {
  std::map<std::string, kube::SlicedDevices> devices;
  try {
    devices = dra_devices_by_node(get);
  } catch (const Error& error) {
    // kubectl does not tell why a request has failed, and most often it is a cluster without DRA.
    if (std::ranges::any_of(nodes, has_dra)) log_event("{}; DRA's offers are as the nodes report them", error.what());
    return;
  }
  for (const std::string& name : others) {
    if (devices.contains(name)) log_event("node {} is left out: {}", quote(name), kNoReport);
  }
  for (NodeOverview& node : nodes) {
    // The reports of earlier releases do not tell.
    if (!node.age) node.report.dra = devices.contains(node.name);
    if (node.report.dra) apply_devices(node, devices[node.name]);
  }
}

void read_claims(const Getter& get, std::vector<NodeOverview>& nodes) {
  if (std::ranges::none_of(nodes, has_dra)) return;
  std::map<std::string, std::vector<AllocatedDevice>> by_node;
  try {
    kube::list_in_pages(get, "/apis/resource.k8s.io/v1/resourceclaims", [&](const Json& claim) {
      for (AllocatedDevice& each : allocated_devices(claim)) by_node[each.node].push_back(std::move(each));
    });
  } catch (const Error& error) {
    log_event("{}; claims are as the nodes report them, without those whose pods have yet to start", error.what());
    return;
  }
  for (NodeOverview& node : nodes) {
    if (node.report.dra) apply_claims(node, by_node[node.name]);
  }
}

void read_pods(const Getter& get, std::vector<NodeOverview>& nodes) {
  std::map<std::string, std::vector<BoundPod>> by_node;
  for (const NodeOverview& node : nodes) {
    if (!node.report.dra) by_node[node.name] = {};
  }
  const auto add = [&](const Json& item) {
    BoundPod pod = read_bound_pod(item);
    const auto place = by_node.find(pod.sharing.node);
    if (place != by_node.end() && !pod.requests.empty()) place->second.push_back(std::move(pod));
  };
  try {
    if (by_node.size() > kFewNodes) {
      kube::list_in_pages(get, scheduler::live_pods_path(), add);
    } else {
      for (const auto& [name, pods] : by_node) kube::list_in_pages(get, scheduler::live_pods_path(name), add);
    }
  } catch (const Error& error) {
    log_event("{}; pods are as the nodes report them, without those that have yet to start", error.what());
    return;
  }
  for (NodeOverview& node : nodes) {
    if (!node.report.dra) apply_pods(node, by_node[node.name]);
  }
}

}  // namespace

std::vector<NodeOverview> survey_cluster(const std::vector<std::string>& names, const std::string& selector,
                                         const std::vector<std::string>& kubectl_flags) {
  const Getter get = [&](const std::string& path) { return kubectl_get(kubectl_flags, path); };
  const Getter get_quietly = [&](const std::string& path) { return kubectl_get(kubectl_flags, path, true); };
  std::set<std::string> others;
  std::vector<NodeOverview> nodes = read_nodes(get, names, selector, others);
  read_slices(get_quietly, nodes, others);
  read_claims(get, nodes);
  read_pods(get, nodes);
  return nodes;
}

}  // namespace rocport::cli
