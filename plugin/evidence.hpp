#pragma once

#include <optional>
#include <string>

#include "core/sys/output.hpp"
#include "plugin/grant_log.hpp"
#include "plugin/holds.hpp"
#include "plugin/options.hpp"

namespace rocport::plugin {

// Asks the kubelet, and reads its checkpoint and the DRA driver's records. What cannot be read stays as it was.
class EvidenceReader {
 public:
  explicit EvidenceReader(const PluginOptions& options) : options_(options) {}

  // It takes out of `grants` those that the kubelet's answer covers. The result lasts until the next call.
  const Evidence& read(GrantLog& grants);

  // Why the last reading has no listing.
  const std::string& silence() const { return silence_; }

 private:
  std::optional<kube::PodListing> ask(const std::optional<std::string>& root);
  void read_checkpoint();
  void read_claims(const std::string& root);

  const PluginOptions& options_;
  std::string root_;
  std::optional<kube::PodResources> kubelet_;
  std::string checkpoint_text_;
  kube::PreparedClaimsReader claims_;
  Evidence evidence_;
  std::string silence_;
  LogOnce trouble_;
};

}  // namespace rocport::plugin
