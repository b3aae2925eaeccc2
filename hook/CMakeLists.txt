rocport_library(rocport_hook rocport_grant seccomp cap)
file(GLOB rocm_sources CONFIGURE_DEPENDS rocm/*.cpp)
target_sources(rocport_hook PRIVATE ${rocm_sources})
rocport_program(rocport-hook STATIC SOURCES main.cpp LIBRARIES rocport_hook)
