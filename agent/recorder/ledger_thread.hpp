#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/pod_snapshot.hpp"
#include "core/config/settings.hpp"
#include "core/host/inventory.hpp"

namespace rocport::agent {

// One container's present hold on one GPU.
struct CurrentHolder {
  // Gpu::name.
  std::string gpu;
  // Empty outside Kubernetes, and for a pod that the kubelet has not named.
  std::string pod_namespace;
  std::string pod;
  // The name in its pod, else the runtime's id. Ids are unique only within one runtime, so labels can repeat.
  std::string container;
  bool kubernetes = false;
  // 0 for the whole GPU or partition.
  unsigned share_gib = 0;
  // Since it took the GPU. A share or a partition counts as its fraction of the physical GPU.
  double gpu_seconds = 0;
};

struct LedgerStatus {
  std::vector<CurrentHolder> holders;
  // By Gpu::name: all holders' GPU-seconds since the feed started. Never falls.
  std::map<std::string, double> gpu_seconds;
  // False while writing fails, as on a full disk. Holdings wait under /run meanwhile.
  bool writable = true;
  // Damaged ledgers that were set aside and still lie beside the present one.
  unsigned damaged_ledgers = 0;
};

// Keeps the ledger, from the hook's holding files and the kubelet's answers, on a thread of its own. It logs its
// troubles and tries again; no call waits for the disk. Block signals before constructing it.
class LedgerThread {
 public:
  explicit LedgerThread(const HostPaths& paths);
  // Writes what is outstanding.
  ~LedgerThread();

  // Booking starts with the first call; call it again when either changes. `inventory` needs Detail::full.
  // Gpu::product_name is the model that prices refer to, so fill it in where sysfs leaves it empty.
  void set_gpus(const Inventory& inventory, const Settings& settings);

  // Each fresh answer of the kubelet, changed or not: a pod is billed up to the last answer that lists it.
  void report_pods(const PodSnapshot& snapshot);

  LedgerStatus status() const;

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace rocport::agent
