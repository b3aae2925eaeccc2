rocport_library(rocport_agent FOLDERS . health labels metrics overrun recorder
                LIBRARIES rocport_cdi rocport_usage rocport_http rocport_service rocport_device_events PkgConfig::drm)
add_library(rocport_agent_main OBJECT main.cpp)
target_link_libraries(rocport_agent_main PUBLIC rocport_agent)

# Each defines link_to_cluster().
rocport_library(rocport_agent_alone FOLDERS alone LIBRARIES rocport_agent)
set(link rocport_agent_alone)
if(ROCPORT_KUBERNETES)
  rocport_library(rocport_agent_cluster FOLDERS cluster LIBRARIES rocport_agent rocport_kube_api rocport_kubelet)
  set(link rocport_agent_cluster)
endif()
rocport_program(rocport-agent rocport-agent LIBRARIES rocport_agent_main ${link})
