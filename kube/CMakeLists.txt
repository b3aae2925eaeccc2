rocport_library(rocport_kube LIBRARIES rocport_host)

pkg_check_modules(api REQUIRED IMPORTED_TARGET libcurl yaml-cpp)
rocport_library(rocport_kube_api FOLDERS api LIBRARIES rocport_kube PkgConfig::api)

add_subdirectory(kubelet)
