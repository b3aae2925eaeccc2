rocport_library(rocport_dra LIBRARIES rocport_cdi rocport_node rocport_service rocport_device_events rocport_kube_api
                                      rocport_kubelet rocport_http)
target_link_libraries(rocport_dra PRIVATE rocport_draplugin rocport_drahealth rocport_pluginregistration)
rocport_program(rocport-dra rocport-kubernetes SOURCES main.cpp LIBRARIES rocport_dra)
