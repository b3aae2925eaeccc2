if(TARGET rocport_kube_api)
  add_executable(api-client main.cpp)
  target_link_libraries(api-client PRIVATE rocport_kube_api)
endif()
