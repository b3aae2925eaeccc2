# Tests are for correctness, and Catch2 is slow to optimise.
set(CMAKE_CXX_FLAGS_RELEASE "-O0")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Each folder of unit/ tests the library of the same name, in a program of its own: unit/host is test-host.
find_package(Catch2 REQUIRED)
add_library(test_main STATIC unit/main.cpp)
if(Catch2_VERSION_MAJOR GREATER 2)
  target_link_libraries(test_main PUBLIC Catch2::Catch2WithMain)
endif()
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(suite IN LISTS suites)
  if(TARGET rocport_${suite})
    file(GLOB sources CONFIGURE_DEPENDS unit/${suite}/*.cpp)
    add_executable(test-${suite} ${sources})
    target_link_libraries(test-${suite} PRIVATE rocport_${suite} test_main rapidcheck)
    add_test(NAME ${suite} COMMAND test-${suite})
  endif()
endforeach()

if(TARGET test-kube)
  target_link_libraries(test-kube PRIVATE rocport_kube_api rocport_kubelet)
endif()

# Programs that other tests run.
rocport_add_subdirectories()
