#pragma once

#include <string>
#include <vector>

#include "cli/doctor/driver_facts.hpp"

namespace rocport::cli {

struct DriverFault {
  enum class Cause {
    no_card,
    blacklisted,
    not_built,
    signature,
    not_loaded,
    no_kfd,
    no_node,
    passed_through,
    firmware,
    too_new,
    not_started,
  };

  Cause cause = Cause::not_loaded;
  std::string message;
  std::string remedy;
  // The PCI address, or empty for a fault of the whole host.
  std::string card;
};

// Every cause that the facts prove, or else the likeliest. It says nothing of a card that another driver has, or that
// is simply too old for KFD.
std::vector<DriverFault> explain_driver(const DriverFacts& facts);

}  // namespace rocport::cli
