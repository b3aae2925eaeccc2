pkg_check_modules(http REQUIRED IMPORTED_TARGET gnutls libmicrohttpd)
rocport_library(rocport_http LIBRARIES rocport_sys PkgConfig::http)
