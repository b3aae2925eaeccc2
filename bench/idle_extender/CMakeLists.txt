if(TARGET rocport_kube_api)
  add_executable(idle-extender idle_extender.cpp)
  target_link_libraries(idle-extender PRIVATE rocport_kube_api rocport_http)
endif()
