add_executable(settings-keys settings_keys.cpp)
target_link_libraries(settings-keys PRIVATE rocport_core)
