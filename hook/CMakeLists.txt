add_executable(write-call-filters filters/main.cpp)
target_link_libraries(write-call-filters PRIVATE rocport_core seccomp)
set_target_properties(write-call-filters PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(OUTPUT call_filters.h COMMAND write-call-filters DEPENDS write-call-filters)

rocport_library(rocport_hook FOLDERS . cgroup nodes plan rocm LIBRARIES rocport_core cap)
target_sources(rocport_hook PRIVATE call_filters.h)
target_include_directories(rocport_hook PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
rocport_program(rocport-hook rocport STATIC SOURCES main.cpp LIBRARIES rocport_hook)
