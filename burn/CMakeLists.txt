# Only the headers: the program looks for OpenCL's loader when it runs, so that it can say what is missing.
find_path(OPENCL_HEADERS CL/cl_ext.h REQUIRED)
rocport_library(rocport_burn LIBRARIES rocport_sys ${CMAKE_DL_LIBS})
target_include_directories(rocport_burn SYSTEM PRIVATE ${OPENCL_HEADERS})

# It loads OpenCL, so it cannot be static. That keeps it out of the package rocport, which needs no C library.
rocport_program(rocport-burn rocport-agent SOURCES main.cpp LIBRARIES rocport_burn)
# It only reads the command line, and this halves the time to compile that.
target_compile_options(rocport-burn PRIVATE $<$<CONFIG:Release>:-Og>)
set(deploy ${PROJECT_SOURCE_DIR}/deploy)
install(FILES ${deploy}/man/rocport-burn.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT rocport-agent)

if(ROCPORT_KUBERNETES)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${deploy}/burn-job.yaml)
  file(READ ${deploy}/burn-job.yaml job)
  string(REPLACE rocport:VERSION rocport:${PROJECT_VERSION} job "${job}")
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/burn-job.yaml "${job}")
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/burn-job.yaml DESTINATION ${CMAKE_INSTALL_DATADIR}/rocport
          COMPONENT rocport-kubernetes)
endif()
