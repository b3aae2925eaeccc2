add_executable(pci-bus pci_bus.cpp)
