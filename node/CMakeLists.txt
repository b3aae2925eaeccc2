rocport_library(rocport_node LIBRARIES rocport_core)

# Apart, so that a program loads only the libraries that it calls.
add_library(rocport_service STATIC daemon/service.cpp)
target_link_libraries(rocport_service PUBLIC rocport_sys PkgConfig::service)
add_library(rocport_device_events STATIC daemon/device_events.cpp)
target_link_libraries(rocport_device_events PUBLIC rocport_core PkgConfig::udev)
