add_library(fake-amdgpu MODULE fake_amdgpu.cpp)

# As a build without Kubernetes links it.
add_executable(agent-alone)
target_link_libraries(agent-alone PRIVATE rocport_agent_main rocport_agent_alone)
