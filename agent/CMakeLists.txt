find_library(PROMETHEUS_CORE prometheus-cpp-core REQUIRED)
pkg_check_modules(drm REQUIRED IMPORTED_TARGET libdrm)
rocport_library(rocport_agent FOLDERS . labels metrics recorder cluster
                LIBRARIES rocport_cdi rocport_usage rocport_http rocport_service rocport_device_events PkgConfig::drm
                          rocport_kube_api rocport_kubelet ${PROMETHEUS_CORE})
rocport_program(rocport-agent SOURCES main.cpp LIBRARIES rocport_agent)
