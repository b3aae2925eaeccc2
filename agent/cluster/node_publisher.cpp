#include "agent/cluster/node_publisher.hpp"

#include "agent/cluster/credentials.hpp"
#include "core/sys/back_off.hpp"
#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/utc.hpp"
#include "kube/api/client.hpp"
#include "kube/node_report.hpp"
#include "kube/usage_access.hpp"
#include "usage/period.hpp"

namespace rocport::agent {
namespace {

// How long someone else's change to our keys, or a Node that was made anew, goes unmended.
constexpr std::chrono::seconds kRereadInterval{30};
constexpr std::chrono::seconds kLongestFlush{2};
constexpr std::string_view kConditionType = "AmdGpuUnhealthy";

const Json& own_condition(const Json& node) {
  static const Json none;
  for (const Json& each : member(member(node, "status"), "conditions")) {
    if (text_member(each, "type") == kConditionType) return each;
  }
  return none;
}

std::string node_path(const std::string& name) {
  return "/api/v1/nodes/" + kube::url_encoded(name);
}

// The merge patch that makes a Node's `metadata` as desired, and touches only our own keys. Null if it is so already.
Json node_patch(const Json& metadata, const DesiredNode& desired) {
  Json patch;
  if (desired.labels) {
    const Json& present = member(metadata, "labels");
    for (const auto& label : present.items()) {
      const std::string& key = label.key();
      if (is_own_label(key) && !desired.labels->contains(key)) patch["metadata"]["labels"][key] = nullptr;
    }
    for (const auto& [key, value] : *desired.labels) {
      if (member(present, key) != Json(value)) patch["metadata"]["labels"][key] = value;
    }
  }
  if (desired.report && *desired.report != text_member(member(metadata, "annotations"), kube::kReportAnnotation)) {
    patch["metadata"]["annotations"][std::string(kube::kReportAnnotation)] = or_null(*desired.report);
  }
  const std::string_view address = text_member(member(metadata, "annotations"), kube::kUsageAnnotation);
  if ((desired.has_gpus || !address.empty()) && address != desired.usage_address) {
    patch["metadata"]["annotations"][std::string(kube::kUsageAnnotation)] = desired.usage_address;
  }
  return patch;
}

// The same for the Node's conditions, as a strategic merge patch, which leaves those of other types alone.
Json condition_patch(const Json& node, const HealthCondition& desired, const std::string& now) {
  const Json& present = own_condition(node);
  Json condition = {{"type", kConditionType}};
  if (desired.reason.empty()) {
    if (present.is_null()) return nullptr;
    condition["$patch"] = "delete";
  } else {
    const std::string_view status = desired.unhealthy ? "True" : "False";
    if (text_member(present, "status") != status) {
      condition["lastTransitionTime"] = now;
    } else if (text_member(present, "reason") == desired.reason && text_member(present, "message") == desired.message) {
      return nullptr;
    }
    condition.update(
        {{"status", status}, {"reason", desired.reason}, {"message", desired.message}, {"lastHeartbeatTime", now}});
  }
  Json patch;
  patch["status"]["conditions"].push_back(std::move(condition));
  return patch;
}

}  // namespace

NodePublisher::NodePublisher(const ClusterOptions& options, Tasks& tasks)
    : options_(options), tasks_(tasks), thread_([this] { run(); }) {}

NodePublisher::~NodePublisher() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    if (client_) client_->stop();
  }
  news_.notify_one();
  thread_.join();
}

void NodePublisher::desire(DesiredNode desired) {
  const std::scoped_lock lock(mutex_);
  if (desired == desired_) return;
  desired_ = std::move(desired);
  news_.notify_one();
}

void NodePublisher::flush() {
  std::unique_lock lock(mutex_);
  progress_.wait_for(lock, kLongestFlush, [&] { return !published_ || published_ == desired_; });
}

void NodePublisher::run() {
  // Ours, as last seen; null when it is to be read again.
  Json node;
  Clock::time_point reread_at;
  BackOff pauses(std::chrono::seconds(1), std::chrono::seconds(8));
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const DesiredNode desired = desired_;
    lock.unlock();
    if (Clock::now() >= reread_at) node = nullptr;
    if (node.is_null()) reread_at = Clock::now() + kRereadInterval;
    const bool published = has_credentials(options_) && tasks_.attempt("node", [&] { publish(node, desired); });
    const bool complete = published && (!desired.condition || keep_condition(node, *desired.condition));
    if (published && desired.has_gpus) join_roster();
    lock.lock();
    published_ = published ? std::optional(desired) : std::nullopt;
    progress_.notify_one();
    if (complete) pauses.reset();
    if (published) {
      if (!complete) reread_at = std::min(reread_at, Clock::now() + pauses.next());
      news_.wait_until(lock, reread_at, [&] { return stopping_ || desired != desired_; });
    } else {
      // The kubeconfig itself may be what is wrong, and be mended meanwhile.
      client_.reset();
      reread_at = {};
      news_.wait_for(lock, pauses.next(), [&] { return stopping_; });
    }
  }
}

std::shared_ptr<kube::ApiClient> NodePublisher::connect() {
  const std::scoped_lock lock(mutex_);
  if (!client_) client_ = std::make_shared<kube::ApiClient>(read_credentials(options_));
  if (stopping_) client_->stop();
  return client_;
}

void NodePublisher::publish(Json& node, const DesiredNode& desired) {
  const std::string path = node_path(options_.node_name);
  const auto client = connect();
  try {
    if (node.is_null()) node = client->get(path);
    // The answer to a patch may show stale labels that had come since the last look.
    for (int round = 0; round < 2; ++round) {
      const Json patch = node_patch(member(node, "metadata"), desired);
      if (patch.is_null()) return;
      node = client->patch(path, patch);
      const std::size_t labels = member(member(patch, "metadata"), "labels").size();
      if (labels != 0) log_event("changed {} labels of node {}", labels, options_.node_name);
    }
  } catch (const kube::ApiError& error) {
    if (error.status() != 404) throw;
    fail("the cluster has no node {}; if this node goes by another name, give it with --node-name", options_.node_name);
  }
}

// False if it is to be tried again soon.
bool NodePublisher::keep_condition(Json& node, const HealthCondition& desired) {
  const std::string reset = condition_reason(Fault::lasting_reset);
  if (!desired.unhealthy && text_member(own_condition(node), "reason") == reset &&
      Clock::now() < started_ + kResetRediscovery) {
    return false;
  }
  if (Clock::now() < condition_due_) return true;
  return tasks_.attempt("condition", [&] {
    const Json patch = condition_patch(node, desired, utc_now());
    if (patch.is_null()) return;
    try {
      node = connect()->patch_by_key(node_path(options_.node_name) + "/status", patch);
      if (condition_refusal_.clear()) log_event("the node has its condition {} now", kConditionType);
    } catch (const kube::ApiError& error) {
      // The accounts of earlier releases lack the right, and all else works without it.
      if (error.status() != 403) throw;
      condition_due_ = Clock::now() + kRereadInterval / 2;
      condition_refusal_.say(
          fmt::format("doing without the node's condition {}; allow the agent to patch nodes/status: {}",
                      kConditionType, error.reason()));
    }
  });
}

void NodePublisher::join_roster() {
  const std::string month = usage::month_of(read_clocks().wall_ms).name;
  if (month == roster_month_) return;
  tasks_.attempt("roster", [&] {
    try {
      connect()->create(fmt::format("/api/v1/namespaces/{}/configmaps", kube::url_encoded(options_.usage_namespace)),
                        kube::roster_entry(options_.node_name, month));
    } catch (const kube::ApiError& error) {
      // A cluster that wants no bill of its own need not let us.
      if (error.status() == 403 || error.status() == 404) {
        return roster_refusal_.say("for `kubectl rocport usage`, apply usage-rbac.yaml: " + error.reason());
      }
      if (error.status() != 409) throw;
    }
    roster_month_ = month;
  });
}

}  // namespace rocport::agent
