rocport_library(rocport_http LIBRARIES rocport_sys PkgConfig::http)
