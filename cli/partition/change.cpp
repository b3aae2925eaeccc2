#include "cli/partition/change.hpp"

#include <unistd.h>

#include <thread>

#include "cli/partition/modes.hpp"
#include "cli/vfio/users.hpp"
#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "node/offer_lock.hpp"
#include "node/pod_grants.hpp"

namespace rocport::cli {
namespace {

using namespace std::chrono_literals;

// The daemons look for marks each second, and the kubelet takes a few more to forget a pod that has ended.
constexpr auto kWithdrawalPatience = 10s;
constexpr auto kNewGpusPatience = 30s;

template <typename Condition>
bool comes_true(std::chrono::seconds patience, const Condition& condition) {
  for (const auto deadline = std::chrono::steady_clock::now() + patience; !condition();) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(100ms);
  }
  return true;
}

void refuse_for(const std::string& address, const std::vector<std::string>& users) {
  if (!users.empty()) fail("{} is in use by {}; stop them, and try again", address, first_few(users));
}

struct KubernetesView {
  std::vector<std::string> holders;
  // No program that runs can grant the card any more.
  bool is_withdrawn = true;
};

KubernetesView view_of_kubernetes(const HostPaths& paths, const std::string& address) {
  KubernetesView view;
  for (const KubernetesApi kind : {KubernetesApi::device_plugin, KubernetesApi::dra}) {
    if (!node::OfferLock(paths, kind).is_held_elsewhere(kind)) continue;
    node::PodGrants grants = node::read_pod_grants(paths, kind);
    view.is_withdrawn &= grants.withdrawn.contains(address);
    view.holders.insert(view.holders.end(), grants.holders[address].begin(), grants.holders[address].end());
  }
  return view;
}

std::string why_driver_refuses(int error, const HostPaths& paths) {
  if (error == EPERM) return "it is being reset; see `rocport health`";
  if (error == EINVAL) return "the mode does not suit the card's memory mode; see the kernel log";
  if (error != EBUSY) return "see the kernel log";
  const std::vector<std::string> users = users_of_kfd(paths);
  return fmt::format("before Linux 6.17 no mode can change while any process has /dev/kfd open, on whatever card{}",
                     users.empty() ? "" : ": " + first_few(users));
}

}  // namespace

void require_no_users(const HostPaths& paths, const Inventory& inventory, const std::string& address) {
  // The GPU's function alone: its sound can go on.
  std::vector<std::string> users = users_of({.functions = {{read_pci_device(paths, address)}}}, inventory, paths);
  if (users.empty()) return;
  // Pods come first, since people know them by their names.
  const std::vector<std::string> pods = view_of_kubernetes(paths, address).holders;
  users.insert(users.begin(), pods.begin(), pods.end());
  refuse_for(address, users);
}

void require_no_pods(const HostPaths& paths, const std::string& address) {
  refuse_for(address, view_of_kubernetes(paths, address).holders);
}

ModeChange::ModeChange(const HostPaths& paths, const std::string& address)
    : paths_(paths), address_(address), mark_(paths, address) {
  KubernetesView view;
  comes_true(kWithdrawalPatience, [&] {
    view = view_of_kubernetes(paths, address);
    return view.is_withdrawn && view.holders.empty();
  });
  refuse_for(address, view.holders);
  if (!view.is_withdrawn) {
    fail(
        "rocport-plugin or rocport-dra still offers {} after {} s; restart it if it is of an older release, or stop it",
        address, kWithdrawalPatience.count());
  }
  before_ = read_inventory(paths);
  if (gpus_of_card(before_, address).empty()) fail("{} has vanished; see the kernel log", address);
  require_no_users(paths, before_, address);
}

void ModeChange::request(const std::string& mode) const {
  const std::string path = paths_.pci_device(address_) + "/current_compute_partition";
  const Fd file = open_file(path, O_WRONLY | O_TRUNC);
  try {
    write_all(file.get(), mode + "\n", path);
  } catch (const Error& error) {
    fail("the driver refused {} for {} ({}): {}", mode, address_, error.what(),
         why_driver_refuses(error.code(), paths_));
  }
}

std::vector<Gpu> ModeChange::await_gpus(const std::string& mode) const {
  Inventory now;
  const bool has_all = comes_true(kNewGpusPatience, [&] {
    try {
      now = read_inventory(paths_);
    } catch (const Error&) {
      return false;  // the driver is at work on the topology
    }
    return has_new_gpus(before_, now, address_, mode);
  });
  if (has_all) return gpus_of_card(now, address_);
  fail(
      "{} was set to {}, but after {} s not all GPUs are there, and it has {}; see `rocport list` and the kernel log. "
      "Older kernels have render nodes for 64 GPUs in all",
      address_, mode, kNewGpusPatience.count(), gpus_of_card(now, address_).size());
}

}  // namespace rocport::cli
