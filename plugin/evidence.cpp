#include "plugin/evidence.hpp"

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "kube/kubelet/sockets.hpp"

namespace rocport::plugin {

std::optional<kube::PodListing> EvidenceReader::ask(const std::optional<std::string>& root) try {
  if (!root) {
    fail("there is no pod-resources/kubelet.sock in {}; see --kubelet-dir", join(options_.kubelet_roots, " or "));
  }
  if (std::exchange(root_, *root) != *root) kubelet_.emplace(root_);
  silence_.clear();
  return kubelet_->list();
} catch (const Error& error) {
  silence_ = error.what();
  return std::nullopt;
}

void EvidenceReader::read_checkpoint() {
  std::string text =
      read_file_if_present(options_.plugin_folder + "/kubelet_internal_checkpoint", 16 * kMiB).value_or("");
  if (text == checkpoint_text_) return;
  evidence_.checkpoint = kube::parse_checkpoint(text);
  checkpoint_text_ = std::move(text);
}

void EvidenceReader::read_claims(const std::string& root) {
  evidence_.claims = claims_.read(kube::prepared_claims_folder(root));
  // The listing has no UIDs, and would take a later pod of the same name for the claim's. The chart has no such folder.
  if (!status_of(root + "/pods")) return;
  for (auto& [uid, claim] : evidence_.claims) {
    std::erase_if(claim.pods, [&](const auto& pod) { return !status_of(root + "/pods/" + pod.first); });
  }
}

const Evidence& EvidenceReader::read(GrantLog& grants) {
  const std::optional<std::string> root = kube::find_kubelet_root(options_.kubelet_roots);
  evidence_.time = GrantLog::Clock::now();
  evidence_.listing = ask(root);
  // A starting kubelet may answer on one socket before it has replaced the other.
  const std::string registry = options_.plugin_folder + "/kubelet.sock";
  evidence_.kubelet_is_new = kube::is_warming_up(registry) ||
                             (root && kube::is_warming_up(kube::pod_resources_socket(*root))) ||
                             (!evidence_.listing && !kube::connect_to_socket(registry));
  try {
    read_checkpoint();
    // With no kubelet to ask, the checkpoint alone must do.
    if (evidence_.listing || !root) grants.forget_before(evidence_.time - GrantLog::kLongestBooking);
    read_claims(root.value_or(options_.kubelet_roots.front()));
    trouble_.clear();
  } catch (const Error& error) {
    trouble_.say(fmt::format("cannot tell for certain which GPUs are held: {}", error.what()));
  }
  evidence_.granted = grants.resources_by_id();
  return evidence_;
}

}  // namespace rocport::plugin
