rocport_library(rocport_cdi LIBRARIES rocport_core PkgConfig::yaml)
