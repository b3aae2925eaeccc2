set_directory_properties(PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra" LINK_OPTIONS "-static")

add_executable(idle-shim idle_shim.cpp)
add_executable(nothing nothing.cpp)
add_executable(stopwatch stopwatch.cpp)
