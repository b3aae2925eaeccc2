rocport_library(rocport_doctor FOLDERS doctor LIBRARIES rocport_cdi rocport_node rocport_runtime_config)
rocport_library(rocport_vfio FOLDERS vfio LIBRARIES rocport_core)
file(GLOB commands CONFIGURE_DEPENDS *.cpp)
rocport_program(rocport SOURCES ${commands} LIBRARIES rocport_doctor rocport_usage rocport_vfio)

if(ROCPORT_KUBERNETES)
  file(GLOB kubectl CONFIGURE_DEPENDS kubectl/*.cpp)
  rocport_program(kubectl-rocport SOURCES ${kubectl} LIBRARIES rocport_scheduler rocport_usage)
endif()
