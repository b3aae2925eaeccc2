#include "dra/preparer.hpp"

#include <algorithm>

#include "core/holdings/card_change.hpp"
#include "core/holdings/holdings.hpp"
#include "core/host/kfd_processes.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::dra {
namespace {

constexpr std::chrono::seconds kAccessInterval{5};

// The hook's holdings are lost with /run. The driver's own counters are not.
bool has_memory_in_use(const kube::PreparedClaim& claim, const node::NodeSnapshot& node,
                       const std::vector<VramUse>& uses) {
  return std::ranges::any_of(node.gpus, [&](const node::GpuStatus& each) {
    const auto is_whole = [&](const auto& device) { return device.gpu == each.gpu.name && device.portion.is_whole(); };
    return std::ranges::any_of(claim.devices, is_whole) && largest_use(each.gpu, uses).bytes >= kOccupyingBytes;
  });
}

std::vector<Gpu> gpus_of(const kube::PreparedClaim& claim, const node::NodeSnapshot& node) {
  std::vector<Gpu> gpus = node.inventory.gpus;
  std::erase_if(gpus, [&](const Gpu& gpu) { return !claim.has_gpu(gpu.name); });
  return gpus;
}

}  // namespace

Preparer::Preparer(const DraOptions& options, const std::string& kubelet_root, NodeView& node, AccessReader read_access)
    : options_(options),
      node_(node),
      read_access_(std::move(read_access)),
      grants_(kubelet_root),
      store_(kubelet_root, parent_of(options.cdi_spec)) {}

std::shared_ptr<kube::ApiClient> Preparer::api() {
  const std::scoped_lock lock(api_mutex_);
  if (stopped_) fail("rocport-dra is stopping");
  if (const auto now = std::chrono::steady_clock::now(); now >= access_due_) {
    const kube::ApiAccess access = read_access_();
    if (std::exchange(access_, access) != access || !api_) api_ = std::make_shared<kube::ApiClient>(access);
    access_due_ = now + kAccessInterval;
  }
  return api_;
}

void Preparer::stop() {
  const std::scoped_lock lock(api_mutex_);
  stopped_ = true;
  if (api_) api_->stop();
}

Json Preparer::fetch(const std::string& claim_namespace, const std::string& name) {
  return api()->get(fmt::format("/apis/resource.k8s.io/v1/namespaces/{}/resourceclaims/{}",
                                kube::url_encoded(claim_namespace), kube::url_encoded(name)));
}

kube::PreparedClaim Preparer::prepare(const ClaimName& asked) {
  if (!is_claim_uid(asked.uid)) fail("{} is no UID", quote(asked.uid));
  const Json object = fetch(asked.claim_namespace, asked.name);
  for (bool has_asked_around = false;; has_asked_around = true) {
    const NodeLook node = node_.look(has_asked_around);
    Conflict conflict;
    try {
      if (!node.trouble.empty()) fail("{}", node.trouble);
      const auto turn = store_.take_turn();
      const kube::PreparedClaims& prepared = store_.read();
      if (!refusal_.empty() && !prepared.contains(asked.uid)) fail("{}", refusal_);
      kube::PreparedClaim claim = resolve_claim(object, asked, options_.node_name, *node.snapshot, prepared);
      const auto found = find_conflict(claim, prepared, strangers_, *node.snapshot);
      if (found) fail("{}", (conflict = *found).reason);
      // Within our turn, so that a survey which has seen a card's mark also sees each claim that got past it.
      if (!prepared.contains(asked.uid)) refuse_changing_cards(options_.paths, gpus_of(claim, *node.snapshot));
      store_.put(claim, node);
      return claim;
    } catch (const Error&) {
      // The kubelet waits a minute before it tries again, so a refusal must not rest on what was true a pulse ago.
      if (has_asked_around) throw;
    }
    if (conflict.reason.empty()) continue;
    forget_ended(conflict.claims);
    survey(node);
  }
}

void Preparer::unprepare(const std::string& uid) {
  if (!is_claim_uid(uid)) return;
  const auto turn = store_.take_turn();
  store_.remove(uid);
}

void Preparer::refuse_new_claims(const std::string& reason) {
  const auto turn = store_.take_turn();
  refusal_ = reason;
}

NodeState Preparer::survey(const NodeLook& node) {
  NodeState state{node.snapshot, read_host_facts(options_.paths, *node.snapshot), {}, grants_.ask(*node.snapshot)};
  // Within one turn, a container that is seen to run cannot have had its claim unprepared.
  const auto turn = store_.take_turn();
  state.prepared = store_.read();
  try {
    if (node.trouble.empty()) store_.restore_specs(node);
    state.strangers.merge(strangers_among(live_holdings(options_.paths), *node.snapshot, state.prepared));
    survey_trouble_.clear();
  } catch (const Error& error) {
    survey_trouble_.say(error.what());
  }
  strangers_ = state.strangers;
  return state;
}

bool Preparer::has_ended(const kube::PreparedClaim& claim, const kube::PreparedClaims& prepared) {
  if (may_have_containers(claim, prepared, live_holdings(options_.paths)) ||
      has_memory_in_use(claim, *node_.look().snapshot, read_vram_use(options_.paths))) {
    return false;
  }
  try {
    return !still_allocates(fetch(claim.claim_namespace, claim.name), claim, options_.node_name);
  } catch (const kube::ApiError& error) {
    // A kubelet's credential may read a claim only while a pod of its node uses it.
    constexpr int forbidden = 403;
    constexpr int not_found = 404;
    return error.status() == not_found || (error.status() == forbidden && contains(error.reason(), "no relationship"));
  }
}

void Preparer::forget_ended(const std::set<std::string>& uids) {
  if (uids.empty()) return;
  const kube::PreparedClaims prepared = [&] {
    const auto turn = store_.take_turn();
    return store_.read();
  }();
  for (const auto& [uid, claim] : prepared) {
    try {
      if (!uids.contains(uid) || !has_ended(claim, prepared)) continue;
    } catch (const Error&) {
      return;  // In doubt a claim keeps its GPUs.
    }
    const auto turn = store_.take_turn();
    const kube::PreparedClaims& now = store_.read();
    if (!now.contains(uid) || now.at(uid) != claim) continue;
    store_.remove(uid);
    log_event("the claim {} and its containers have ended; its GPUs are free",
              claim_text(claim.claim_namespace, claim.name));
  }
}

}  // namespace rocport::dra
