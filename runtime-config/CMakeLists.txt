pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
rocport_library(rocport_runtime_config LIBRARIES rocport_sys PkgConfig::yaml)
