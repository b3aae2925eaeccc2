rocport_library(rocport_kube LIBRARIES rocport_host)

rocport_library(rocport_kube_api FOLDERS api LIBRARIES rocport_kube PkgConfig::curl PkgConfig::yaml)

add_subdirectory(kubelet)
