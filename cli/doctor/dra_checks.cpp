// Who offers the GPUs on a node that is meant for Dynamic Resource Allocation.
#include <unistd.h>

#include "cli/doctor/checks.hpp"
#include "node/offer_lock.hpp"

namespace rocport::cli {

void check_dra(HostReport& host, Diagnosis& diagnosis) {
  const node::OfferLock lock(host.paths, KubernetesApi::dra);
  const bool is_chosen = host.settings().kubernetes == KubernetesApi::dra;
  // The chart's driver has settings of its own, which the host's doctor does not see.
  const bool is_offering = lock.is_held_elsewhere(KubernetesApi::dra);
  host.uses_dra = is_chosen || is_offering;
  if (is_offering) return diagnosis.ok("rocport-dra is in charge of this node's GPUs, and the device plugin stands by");
  if (!is_chosen) return;
  if (geteuid() != 0) {
    diagnosis.add(Level::note, "the settings choose DRA, and only root can see whether rocport-dra runs",
                  "run `rocport doctor` as root");
  } else if (lock.is_held_elsewhere(KubernetesApi::device_plugin)) {
    diagnosis.add(Level::problem, "the settings choose DRA, but a device plugin offers the GPUs, so claims get none",
                  "give that plugin the same setting; the chart's has it from node.settings");
  } else {
    diagnosis.add(Level::problem, "the settings choose DRA, but rocport-dra does not offer the GPUs, so pods get none",
                  host.in_pod() ? "read the log of this pod's container dra"
                                : "run `systemctl enable --now rocport-dra`, and read its journal");
  }
}

}  // namespace rocport::cli
