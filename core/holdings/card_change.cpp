#include "core/holdings/card_change.hpp"

#include <unistd.h>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/lock.hpp"

namespace rocport::inline core {
namespace {

std::string marks_folder(const HostPaths& paths) {
  return paths.node_records() + "/changing/";
}

}  // namespace

CardChange::CardChange(const HostPaths& paths, const std::string& address)
    : path_(marks_folder(paths) + address), file_(create_held(path_)) {
  if (!file_) fail("another program is changing {}", address);
}

CardChange::~CardChange() {
  unlink(path_.c_str());
}

std::set<std::string> changing_cards(const HostPaths& paths) try {
  std::set<std::string> cards;
  for (const std::string& address : list_directory(marks_folder(paths))) {
    if (open_if_held(marks_folder(paths) + address)) cards.insert(address);
  }
  return cards;
} catch (const Error&) {
  return {};
}

void refuse_changing_cards(const HostPaths& paths, const std::vector<Gpu>& gpus) {
  if (gpus.empty()) return;
  const std::set<std::string> changing = changing_cards(paths);
  for (const Gpu& gpu : gpus) {
    if (!changing.contains(gpu.pci_address)) continue;
    fail("GPU {} ({}) is changing its partition mode; try again when `rocport partition` has ended", gpu.index,
         gpu.name);
  }
}

}  // namespace rocport::core
