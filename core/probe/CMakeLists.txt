# Programs link with --as-needed, so each loads only those that it calls, if the sources are compiled apart.
pkg_check_modules(probe REQUIRED IMPORTED_TARGET libudev libdrm libsystemd libcap libseccomp)
rocport_library(rocport_probe rocport_host PkgConfig::probe)
set_target_properties(rocport_probe PROPERTIES UNITY_BUILD OFF)
