rocport_library(rocport_doctor FOLDERS doctor LIBRARIES rocport_cdi rocport_node rocport_runtime_config)
rocport_library(rocport_top FOLDERS top LIBRARIES rocport_node)
target_link_libraries(rocport_top PRIVATE PkgConfig::curses)
# Its macros have such names as move and erase.
target_compile_definitions(rocport_top PRIVATE NCURSES_NOMACROS)
rocport_library(rocport_vfio FOLDERS vfio LIBRARIES rocport_core)
rocport_library(rocport_partition FOLDERS partition LIBRARIES rocport_node rocport_vfio)
file(GLOB commands CONFIGURE_DEPENDS *.cpp)
if(ROCPORT_BUNDLE)
  set(linking STATIC)
endif()
rocport_program(rocport rocport ${linking} SOURCES ${commands}
                LIBRARIES rocport_doctor rocport_partition rocport_top rocport_usage rocport_vfio)

if(ROCPORT_KUBERNETES)
  file(GLOB kubectl CONFIGURE_DEPENDS kubectl/*.cpp)
  rocport_program(kubectl-rocport rocport-kubernetes SOURCES ${kubectl} LIBRARIES rocport_scheduler rocport_usage)
endif()
