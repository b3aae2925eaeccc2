pkg_check_modules(cdi_yaml REQUIRED IMPORTED_TARGET yaml-cpp)
rocport_library(rocport_cdi LIBRARIES rocport_core PkgConfig::cdi_yaml)
