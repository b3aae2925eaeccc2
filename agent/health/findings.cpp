#include "agent/health/findings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "core/sys/text.hpp"

namespace rocport::agent {
namespace {

// What the newer of Kubernetes' two APIs for events allows.
constexpr std::size_t kLongestFinding = 1024;

using GpusOfCards = std::map<std::string, std::vector<const node::GpuStatus*>>;

std::string card_name(const node::GpuStatus& each) {
  return stable_name(each.gpu.pci_address, std::nullopt);
}

std::string subject_of(const std::vector<const node::GpuStatus*>& alike, const node::NodeSnapshot& node) {
  if (alike.size() == 1) return fmt::format("GPU {} is", alike.front()->gpu.name);
  const auto is_of_card = [&](const auto& each) { return each.gpu.pci_address == alike.front()->gpu.pci_address; };
  if (std::ranges::count_if(node.gpus, is_of_card) == std::ssize(alike)) {
    return fmt::format("all {} partitions of GPU {} are", alike.size(), card_name(*alike.front()));
  }
  std::vector<std::string> names(alike.size());
  std::ranges::transform(alike, names.begin(), [](const auto* each) { return each->gpu.name; });
  return fmt::format("GPUs {} are", first_few(names));
}

std::string shortened(const std::vector<std::string>& sentences) {
  std::string text = printable(join(sentences, ". "));
  if (text.size() <= kLongestFinding) return text;
  const std::size_t space = text.rfind(' ', kLongestFinding - 4);
  return text.substr(0, space) + " ...";
}

Finding finding_for(Holder pod, const std::string& card, const std::vector<const node::GpuStatus*>& gpus,
                    const node::NodeSnapshot& node) {
  Finding finding{std::move(pod), card};
  std::map<std::string, std::vector<const node::GpuStatus*>> by_reason;
  for (const node::GpuStatus* each : gpus) {
    if (each->health.healthy()) continue;
    finding.faults += fmt::format("{}={} ", each->gpu.name, fault_name(each->health.fault));
    by_reason[each->health.reason].push_back(each);
  }
  std::vector<std::string> sentences;
  sentences.reserve(by_reason.size());
  for (const auto& [reason, alike] : by_reason) {
    sentences.push_back(fmt::format("{} unhealthy: {}", subject_of(alike, node), reason));
  }
  finding.text = shortened(sentences);
  return finding;
}

}  // namespace

std::vector<Finding> findings_of(const node::NodeSnapshot& node, const std::vector<Tenant>& tenants) {
  using PodName = std::pair<std::string, std::string>;
  std::map<std::string_view, std::set<PodName>> pods_of_gpu;
  std::map<PodName, std::string> uids;
  for (const Tenant& tenant : tenants) {
    if (tenant.holder.pod.empty() || tenant.only_watches) continue;
    const PodName pod{tenant.holder.pod_namespace, tenant.holder.pod};
    pods_of_gpu[tenant.gpu].insert(pod);
    if (!tenant.holder.pod_uid.empty()) uids[pod] = tenant.holder.pod_uid;
  }
  std::map<PodName, GpusOfCards> concerns;
  for (const node::GpuStatus& each : node.gpus) {
    if (each.gpu.card->changing) continue;
    concerns[{}][card_name(each)].push_back(&each);
    for (const PodName& pod : pods_of_gpu[each.gpu.name]) concerns[pod][card_name(each)].push_back(&each);
  }
  std::vector<Finding> findings;
  for (const auto& [pod, cards] : concerns) {
    for (const auto& [card, gpus] : cards) {
      findings.push_back(finding_for({pod.first, pod.second, uids[pod]}, card, gpus, node));
    }
  }
  return findings;
}

HealthCondition condition_of(const node::NodeSnapshot& node) {
  GpusOfCards cards;
  std::optional<Fault> first;
  for (const node::GpuStatus& each : node.gpus) {
    if (each.health.healthy() || (each.gpu.card->changing && !each.is_present())) continue;
    first = first.value_or(each.health.fault);
    cards[card_name(each)].push_back(&each);
  }
  if (!first) return {false, "GpusHealthy", "no AMD GPU has a fault"};
  std::vector<std::string> sentences;
  for (const auto& [card, gpus] : cards) sentences.push_back(finding_for({}, card, gpus, node).text);
  return {true, condition_reason(*first), shortened(sentences)};
}

std::string condition_reason(Fault fault) {
  std::string reason;
  for (const std::string_view word : split(fault_name(fault), '_')) {
    reason += static_cast<char>(std::toupper(static_cast<unsigned char>(word.front())));
    reason += word.substr(1);
  }
  return reason;
}

}  // namespace rocport::agent
