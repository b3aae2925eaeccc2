#pragma once

#include <functional>
#include <string>

#include "core/host/inventory.hpp"

// What a GPU is called. Nothing here opens a device.
namespace rocport::node {

// udev's hardware database: the ID_MODEL_FROM_DATABASE of an alias such as "pci:v00001002d0000740F*", or nothing.
using HardwareDatabase = std::function<std::string(const std::string& alias)>;

// From the text that udev compiles its database from, since a static program cannot load libudev.
HardwareDatabase hardware_database_source(const HostPaths& paths);

// For a board that does not tell its name: libdrm's, else the hardware database's, else the PCI id as "1002:74b5".
std::string name_model(const HostPaths& paths, const Gpu& gpu, const HardwareDatabase& database);

}  // namespace rocport::node
