#include "agent/cluster/node_publisher.hpp"

#include "agent/cluster/credentials.hpp"
#include "core/sys/back_off.hpp"
#include "core/sys/files.hpp"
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
constexpr std::size_t kMostWaitingEvents = 256;

Json warning_event(const PodWarning& warning, const std::string& node_name) {
  Json event;
  event["metadata"]["generateName"] = warning.name_prefix;
  Json& pod = event["involvedObject"];
  pod["apiVersion"] = "v1";
  pod["kind"] = "Pod";
  pod["namespace"] = warning.holder.pod_namespace;
  pod["name"] = warning.holder.pod;
  pod["uid"] = warning.holder.pod_uid;
  pod["fieldPath"] = fmt::format("spec.containers{{{}}}", warning.holder.container);
  event["type"] = "Warning";
  event["reason"] = warning.reason;
  event["message"] = warning.message;
  event["source"]["component"] = "rocport-agent";
  event["source"]["host"] = node_name;
  event["count"] = 1;
  const std::string now = utc_now();
  event["firstTimestamp"] = now;
  event["lastTimestamp"] = now;
  return event;
}

}  // namespace

Json node_patch(const Json& metadata, const DesiredNodeMetadata& desired) {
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

void NodePublisher::desire(DesiredNodeMetadata desired) {
  const std::scoped_lock lock(mutex_);
  if (desired == desired_) return;
  desired_ = std::move(desired);
  news_.notify_one();
}

void NodePublisher::warn(PodWarning warning) {
  const std::scoped_lock lock(mutex_);
  if (warnings_.size() == kMostWaitingEvents) warnings_.pop_front();
  warnings_.push_back(std::move(warning));
  news_.notify_one();
}

void NodePublisher::run() {
  using Clock = std::chrono::steady_clock;
  // Our Node's, as last seen; null when it is to be read again.
  Json metadata;
  Clock::time_point reread_at;
  BackOff pauses(std::chrono::seconds(1), std::chrono::seconds(8));
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const DesiredNodeMetadata desired = desired_;
    lock.unlock();
    if (Clock::now() >= reread_at) metadata = nullptr;
    if (metadata.is_null()) reread_at = Clock::now() + kRereadInterval;
    const bool published = has_credentials(options_) && tasks_.attempt("node", [&] { publish(metadata, desired); });
    if (published) send_events();
    if (published && desired.has_gpus) join_roster();
    lock.lock();
    if (published) {
      pauses.reset();
      news_.wait_until(lock, reread_at, [&] { return stopping_ || desired != desired_ || !warnings_.empty(); });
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

void NodePublisher::publish(Json& metadata, const DesiredNodeMetadata& desired) {
  const std::string path = "/api/v1/nodes/" + kube::url_encoded(options_.node_name);
  const auto client = connect();
  try {
    if (metadata.is_null()) metadata = member(client->get(path), "metadata");
    // The answer to a patch may show stale labels that had come since the last look.
    for (int round = 0; round < 2; ++round) {
      const Json patch = node_patch(metadata, desired);
      if (patch.is_null()) return;
      metadata = member(client->patch(path, patch), "metadata");
      const std::size_t labels = member(member(patch, "metadata"), "labels").size();
      if (labels != 0) log_event("changed {} labels of node {}", labels, options_.node_name);
    }
  } catch (const kube::ApiError& error) {
    if (error.status() != 404) throw;
    fail("the cluster has no node {}; if this node goes by another name, give it with --node-name", options_.node_name);
  }
}

// An event that cannot be sent is dropped: a trouble that lasts is told again.
void NodePublisher::send_events() {
  std::unique_lock lock(mutex_);
  const std::deque<PodWarning> warnings = std::exchange(warnings_, {});
  lock.unlock();
  for (const PodWarning& warning : warnings) {
    const std::string path =
        fmt::format("/api/v1/namespaces/{}/events", kube::url_encoded(warning.holder.pod_namespace));
    tasks_.attempt("events", [&] { connect()->create(path, warning_event(warning, options_.node_name)); });
  }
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
