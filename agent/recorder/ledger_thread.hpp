#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "agent/recorder/ledger_writer.hpp"

namespace rocport::agent {

struct LedgerStatus {
  // Those that are open, and whose holders are seen now.
  std::vector<usage::UsageInterval> intervals;
  // By Gpu::name: all holders' GPU-seconds since the thread started. Never falls.
  std::map<std::string, double> gpu_seconds;
  // False while writing fails, as on a full disk. Holdings wait under /run meanwhile.
  bool writable = true;
  // Damaged ledgers that were set aside and still lie beside the present one.
  unsigned damaged_ledgers = 0;
  // Since the thread started.
  std::uint64_t lost_holdings = 0;
  bool stalled = false;
  usage::Unwritten unwritten;
};

// Runs a LedgerWriter. It logs its troubles and tries again; no call waits for the disk. Block signals before making
// it.
class LedgerThread {
 public:
  LedgerThread(HostPaths paths, std::string node);
  // Writes what is outstanding.
  ~LedgerThread();

  // Booking starts with the first call, also if the GPUs cannot be read and there is nothing to give.
  void set_gpus(std::optional<usage::BilledGpus> gpus);
  void set_busy(BusyGpus busy);
  void expect_kubelet();
  // Each fresh answer of the kubelet, changed or not: a pod is billed up to the last answer that lists it.
  void report_pods(KubeletAnswer answer);
  LedgerStatus status() const;

 private:
  // All but the answers lasts until it is changed.
  struct Input {
    bool started = false;
    std::optional<usage::BilledGpus> gpus;
    BusyGpus busy;
    bool expects_kubelet = false;
    std::vector<KubeletAnswer> answers;
    bool stop = false;
  };

  void send(const std::function<void(Input&)>& change);
  Input receive();
  void work();

  HostPaths paths_;
  std::string node_;
  Fd wake_;
  mutable std::mutex mutex_;
  Input input_;
  LedgerStatus status_;
  // Last, so that it is joined before the rest goes.
  std::jthread thread_;
};

}  // namespace rocport::agent
