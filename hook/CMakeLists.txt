rocport_library(rocport_hook FOLDERS . cgroup nodes plan rocm LIBRARIES rocport_core seccomp cap)
rocport_program(rocport-hook STATIC SOURCES main.cpp LIBRARIES rocport_hook)
