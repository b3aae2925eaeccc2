pkg_check_modules(kube_libraries REQUIRED IMPORTED_TARGET gnutls libcurl libmicrohttpd yaml-cpp)
rocport_library(rocport_kube rocport_sys)
target_link_libraries(rocport_kube PRIVATE PkgConfig::kube_libraries)
# As one object, it would make each program load all of those.
set_target_properties(rocport_kube PROPERTIES UNITY_BUILD OFF)

add_subdirectory(grpc)
