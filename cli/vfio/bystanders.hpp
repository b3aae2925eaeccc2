#pragma once

#include <string>
#include <vector>

#include "cli/vfio/card.hpp"

namespace rocport::cli {

// Whom it would hurt if some cards left amdgpu now, and so locked KFD: see core/host/kfd_lock.hpp.
struct Bystanders {
  // The addresses of the GPUs that would stay in KFD.
  std::vector<std::string> gpus;
  // KFD's processes, on whichever GPU. The driver would suspend them for good.
  std::vector<std::string> processes;
};

// Nobody, if none of `moving` is in KFD.
Bystanders bystanders_of(const std::vector<PciCard>& moving, const std::vector<PciCard>& present,
                         const Inventory& inventory, const std::vector<std::string>& kfd_processes);

// As "stop ROCm on 0000:da:00.0". Empty if there is nobody.
std::string harm_to(const Bystanders& bystanders);

}  // namespace rocport::cli
