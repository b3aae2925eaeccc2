#include "dra/claim_store.hpp"

#include <unistd.h>

#include "cdi/dra_spec.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/lock.hpp"

namespace rocport::dra {
namespace {

constexpr std::chrono::seconds kLockPatience{10};

bool has_extras(const kube::ClaimedDevice& device) {
  return !device.portion.is_whole() || !device.rocm.empty() || !device.group.empty();
}

cdi::ExtrasByDevice extras_of(const kube::PreparedClaim& claim, const node::NodeSnapshot& node) {
  cdi::ExtrasByDevice extras;
  for (std::size_t at = 0; at < claim.devices.size(); ++at) {
    const kube::ClaimedDevice& device = claim.devices[at];
    if (!has_extras(device)) continue;
    cdi::ClaimExtras& each = extras[at] = {{}, device.rocm, device.group};
    const node::GpuStatus* gpu = node.find(device.gpu);
    if (device.portion.is_memory()) {
      each.variables = {fmt::format("ROCPORT_GPU_MEM_SHARE_GIB={}", device.portion.amount),
                        fmt::format("ROCPORT_GPU_MEM_TOTAL_GIB={}", gpu != nullptr ? gpu->capacity.usable_gib : 0)};
    } else if (!device.portion.is_whole()) {
      each.variables = {fmt::format("ROCPORT_GPU_REPLICAS={}", device.portion.amount)};
    }
  }
  return extras;
}

}  // namespace

std::vector<std::string> cdi_names_of(const kube::PreparedClaim& claim, std::size_t device) {
  std::vector<std::string> names = {cdi::qualified_cdi_name(claim.devices[device].gpu)};
  if (has_extras(claim.devices[device])) names.push_back(cdi::dra_cdi_name(claim.uid, device));
  return names;
}

ClaimStore::ClaimStore(const std::string& kubelet_root, std::string cdi_folder)
    : folder_(kube::prepared_claims_folder(kubelet_root)),
      lock_path_(kube::dra_driver_folder(kubelet_root) + "/claims.lock"),
      cdi_folder_(std::move(cdi_folder)) {}

ClaimStore::Turn ClaimStore::take_turn() {
  return {std::unique_lock(mutex_), lock_file(lock_path_, kLockPatience)};
}

// The record comes first and goes last, so that no spec is ever left without one.
void ClaimStore::put(const kube::PreparedClaim& claim, const NodeLook& node) {
  make_directories(folder_);
  // After a crash of the host the kubelet prepares each claim again, so nothing waits for the disk.
  write_atomically(folder_ + "/" + claim.uid, kube::prepared_claim_text(claim),
                   {.keep_attributes = false, .durable = false});
  cdi::keep_dra_spec(cdi_folder_, claim.uid, extras_of(claim, *node.snapshot), node.hook_path);
}

void ClaimStore::remove(const std::string& uid) {
  cdi::keep_dra_spec(cdi_folder_, uid, {}, "");
  const std::string path = folder_ + "/" + uid;
  remove_file(path);
}

void ClaimStore::restore_specs(const NodeLook& node) {
  for (const auto& [uid, claim] : read()) {
    const cdi::ExtrasByDevice extras = extras_of(claim, *node.snapshot);
    if (!extras.empty()) cdi::keep_dra_spec(cdi_folder_, uid, extras, node.hook_path);
  }
}

}  // namespace rocport::dra
