rocport_library(rocport_shim LIBRARIES rocport_core)
rocport_program(rocport-runtime rocport STATIC SOURCES main.cpp LIBRARIES rocport_shim)
