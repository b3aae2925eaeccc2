#include "dra/driver.hpp"

namespace rocport::dra {
namespace {

// How often the API server is asked about claims that keep a GPU from its new pool.
constexpr std::chrono::seconds kInquiryInterval{30};
// A running kubelet finds a new socket within a second. A pod that is bound before then waits a minute for its claim.
constexpr std::chrono::seconds kRegistrationPatience{3};

}  // namespace

Driver::Driver(const DraOptions& options, const std::string& kubelet_root, const AccessReader& read_access)
    : options_(options),
      root_(kubelet_root),
      node_(options),
      offer_lock_(options.paths, KubernetesApi::dra),
      pod_grants_(options.paths, KubernetesApi::dra),
      preparer_(options, kubelet_root, node_, read_access),
      publisher_(options.node_name, kube::dra_driver_folder(kubelet_root) + "/slices.lock", read_access),
      server_(options.node_name, preparer_),
      sockets_(kubelet_root, server_),
      registration_due_(Clock::now() + kRegistrationPatience) {}

Driver::~Driver() {
  sockets_.close();
  preparer_.stop();
}

std::string Driver::why_stand_by(const NodeLook& node) {
  if (!node.snapshot->settings) return node.snapshot->settings_trouble;
  if (!node.snapshot->uses_dra()) return kNotChosen;
  return offer_lock_.hold() ? "" : "rocport-plugin still offers the GPUs";
}

void Driver::follow(const NodeLook& node) {
  standing_by_ = why_stand_by(node);
  server_.show_health(*node.snapshot);
  if (!standing_by_.empty()) {
    preparer_.refuse_new_claims("rocport-dra stands by: " + standing_by_);
    offer_lock_.release();
    // A driver with other settings offers them, and the kubelet is not to call us in its place.
    if (offer_lock_.is_held_elsewhere(KubernetesApi::dra)) return sockets_.close();
  }
  // Who has the GPUs is known before the first claim is let in.
  auto state = std::make_shared<const NodeState>(preparer_.survey(node));
  pod_grants_.publish(*node.snapshot, holders_by_card(*node.snapshot, state->prepared, state->strangers));
  if (standing_by_.empty()) preparer_.refuse_new_claims("");
  sockets_.keep();
  unpublished_ = std::move(state);
  if (!standing_by_.empty()) publisher_.desire(nullptr);
}

DriverStatus Driver::step() try {
  const bool is_pulse = Clock::now() >= next_pulse_;
  if (is_pulse) next_pulse_ = Clock::now() + options_.pulse;
  const NodeLook node = node_.look(is_pulse);
  const bool wants_to_offer = node.snapshot->uses_dra();
  if (node.snapshot != followed_ || (wants_to_offer && !standing_by_.empty())) {
    followed_.reset();
    follow(node);
    followed_ = node.snapshot;
  }
  if (!standing_by_.empty()) return {"Standing by: " + standing_by_, node.snapshot->settings && !wants_to_offer};
  sockets_.keep();
  if (unpublished_ && (server_.has_been_registered() || Clock::now() >= registration_due_)) {
    publisher_.desire(std::exchange(unpublished_, nullptr));
  }

  const Publication publication = publisher_.outcome();
  const bool is_inquiring = inquiry_.valid() && inquiry_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  if (!publication.awaited.empty() && !is_inquiring && Clock::now() >= next_inquiry_) {
    next_inquiry_ = Clock::now() + kInquiryInterval;
    inquiry_ = std::async(std::launch::async, &Preparer::forget_ended, &preparer_, publication.awaited);
  }
  for (const std::string& trouble : {node.trouble, server_.registration_trouble()}) {
    if (!trouble.empty()) return {trouble, false};
  }
  return {publication.summary, publication.is_good};
} catch (const Error& error) {
  return {error.what(), false};
}

}  // namespace rocport::dra
