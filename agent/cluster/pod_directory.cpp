#include "agent/cluster/pod_directory.hpp"

#include <algorithm>

#include "core/holdings/holder_text.hpp"
#include "core/sys/json.hpp"
#include "kube/quantity.hpp"
#include "kube/sidecar.hpp"
#include "usage/period.hpp"

namespace rocport::agent {
namespace {

constexpr std::chrono::hours kRelistInterval{1};
// Whoever makes a pod decides how many labels it has.
constexpr std::size_t kMostLabelBytes = 4096;

std::string labels_json(const Json& metadata) {
  Json kept = Json::object();
  std::size_t bytes = 0;
  for (const auto& label : member(metadata, "labels").items()) {
    if (!label.value().is_string()) continue;
    bytes += label.key().size() + label.value().get_ref<const std::string&>().size();
    if (bytes > kMostLabelBytes) break;
    kept[label.key()] = label.value();
  }
  return dump_json(kept);
}

bool asks_for_gpus(const Json& container) {
  const auto limits = member(member(container, "resources"), "limits").items();
  return std::any_of(limits.begin(), limits.end(), [](const auto& each) { return each.key().starts_with("amd.com/"); });
}

void note_share(ContainerFacts& facts, const Json& container, std::string_view list) {
  const Json& resources = member(container, "resources");
  const std::string_view limit = text_member(member(resources, "limits"), "amd.com/gpu-mem");
  facts.asked_gib = std::min<std::uint64_t>(kube::parse_quantity(limit).value_or(0), UINT32_MAX);
  facts.hands_on_claims =
      list == "initContainers" && !kube::is_sidecar(container) && !member(resources, "claims").empty();
}

// A container that the runtime could not start has no start, or one in 1970.
std::int64_t latest_start(const Json& status) {
  std::int64_t latest_ms = 0;
  for (const char* when : {"state", "lastState"}) {
    for (const Json& state : member(status, when)) {
      if (text_member(state, "reason") == "StartError") continue;
      latest_ms = std::max(latest_ms, usage::parse_time("startedAt", text_member(state, "startedAt")).value_or(0));
    }
  }
  return latest_ms;
}

// Nothing for a pod that has neither an amd.com resource nor a claim. The namespace's labels are left out.
std::optional<KnownPod> facts_of_pod(const Json& pod) {
  const Json& metadata = member(pod, "metadata");
  const Json& status = member(pod, "status");
  const std::string_view phase = text_member(status, "phase");
  KnownPod facts{{.pod_namespace = std::string(text_member(metadata, "namespace")),
                  .name = std::string(text_member(metadata, "name")),
                  .labels = {labels_json(metadata)},
                  .ended = phase == "Succeeded" || phase == "Failed"},
                 kube::claim_references(pod)};
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : member(member(pod, "spec"), list)) {
      if (facts.claims.empty() && !asks_for_gpus(container)) continue;
      facts.containers[std::string(text_member(container, "name"))].image =
          holder_text(text_member(container, "image"));
      note_share(facts.containers[std::string(text_member(container, "name"))], container, list);
    }
  }
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const Json& each : member(status, list)) {
      const auto container = facts.containers.find(std::string(text_member(each, "name")));
      if (container != facts.containers.end()) container->second.started_ms = latest_start(each);
    }
  }
  return facts.containers.empty() ? std::nullopt : std::optional(facts);
}

std::pair<std::string, std::optional<KnownPod>> pod_entry(const Json& pod) {
  const Json& metadata = member(pod, "metadata");
  // The kubelet knows a static pod by another UID than its mirror has.
  const std::string_view mirrored = text_member(member(metadata, "annotations"), "kubernetes.io/config.mirror");
  return {std::string(mirrored.empty() ? text_member(metadata, "uid") : mirrored), facts_of_pod(pod)};
}

std::pair<std::string, std::optional<std::string>> namespace_entry(const Json& object) {
  const Json& metadata = member(object, "metadata");
  return {std::string(text_member(metadata, "name")), labels_json(metadata)};
}

}  // namespace

template <typename Value>
kube::Collection PodDirectory::mirror_of(const std::string& name, const std::string& path, Mirror<Value>& mirror,
                                         std::pair<std::string, std::optional<Value>> (*read)(const Json&)) {
  return {.name = name,
          .path = path,
          .on_change =
              [this, &mirror, read](const Json& object, bool deleted) {
                auto [key, value] = read(object);
                const std::scoped_lock lock(mutex_);
                mirror.doubtful.erase(key);
                mirror.known.erase(key);
                if (value && !deleted) mirror.known.emplace(key, std::move(*value));
              },
          .before_list =
              [this, &mirror] {
                const std::scoped_lock lock(mutex_);
                for (const auto& [key, value] : mirror.known) mirror.doubtful.insert(key);
              },
          .after_list =
              [this, &mirror] {
                const std::scoped_lock lock(mutex_);
                for (const std::string& key : std::exchange(mirror.doubtful, {})) mirror.known.erase(key);
              },
          .dispensable = true};
}

PodDirectory::PodDirectory(const kube::ApiAccess& access, const std::string& node)
    : api_(access),
      pod_informer_(
          api_,
          mirror_of("pods of this node", "/api/v1/pods?fieldSelector=" + kube::url_encoded("spec.nodeName=" + node),
                    pods_, pod_entry),
          kRelistInterval),
      namespace_informer_(api_, mirror_of("namespaces", "/api/v1/namespaces", namespace_labels_, namespace_entry),
                          kRelistInterval) {}

void PodDirectory::wait_for_sync(std::chrono::seconds longest) const {
  const auto deadline = std::chrono::steady_clock::now() + longest;
  while (!pod_informer_.has_tried() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

PodsByUid PodDirectory::pods() const {
  const std::scoped_lock lock(mutex_);
  PodsByUid pods(pods_.known.begin(), pods_.known.end());
  for (auto& [uid, pod] : pods) {
    const auto labels = namespace_labels_.known.find(pod.pod_namespace);
    if (labels != namespace_labels_.known.end()) pod.labels.of_namespace = labels->second;
  }
  return pods;
}

std::vector<kube::ClaimingPod> PodDirectory::claiming_pods() const {
  const std::scoped_lock lock(mutex_);
  std::vector<kube::ClaimingPod> pods;
  for (const auto& [uid, pod] : pods_.known) {
    if (!pod.claims.empty()) pods.push_back({{pod.pod_namespace, pod.name, uid}, pod.ended, pod.claims});
  }
  return pods;
}

}  // namespace rocport::agent
