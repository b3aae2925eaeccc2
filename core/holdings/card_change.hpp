#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/host/inventory.hpp"
#include "core/sys/fd.hpp"

// Keeps starts off a card while its mode changes. The changer marks the card and then looks for holders; a start books
// and then looks for marks. So at least one of two that race sees the other.
namespace rocport::inline core {

// A mark that the kernel ends with its process. For one changer at a time.
class CardChange {
 public:
  CardChange(const HostPaths& paths, const std::string& address);
  CardChange(const CardChange&) = delete;
  CardChange& operator=(const CardChange&) = delete;
  ~CardChange();

 private:
  std::string path_;
  Fd file_;
};

// Their PCI addresses. It needs no privilege, and never fails.
std::set<std::string> changing_cards(const HostPaths& paths);

void refuse_changing_cards(const HostPaths& paths, const std::vector<Gpu>& gpus);

}  // namespace rocport::core
