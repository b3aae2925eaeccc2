if(NOT ROCPORT_KUBERNETES)
  return()
endif()
add_library(fuzz_targets STATIC targets.cpp)
target_link_libraries(fuzz_targets PUBLIC rocport_agent rocport_hook rocport_runtime_config rocport_scheduler
                                          rocport_kubelet rocport_partition)

add_executable(fuzz-replay replay.cpp)
target_link_libraries(fuzz-replay PRIVATE fuzz_targets)

if(ROCPORT_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer fuzzer.cpp)
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
