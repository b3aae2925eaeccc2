# Each file's COMPONENT is the package that holds it.
set(ROCPORT_SYSTEM_LIBDIR lib CACHE STRING "The folder that holds systemd/system and udev/rules.d")
set(data ${CMAKE_INSTALL_DATADIR})

install(SCRIPT systemd/install_unit.cmake ALL_COMPONENTS)
function(install_services package)
  foreach(service IN LISTS ARGN)
    install(CODE "rocport_install_unit(${service}.service [[${CMAKE_INSTALL_BINDIR}]] [[${ROCPORT_SYSTEM_LIBDIR}]]
                                       [[${CMAKE_CURRENT_BINARY_DIR}]])" COMPONENT ${package})
  endforeach()
endfunction()

function(install_pages package)
  foreach(page IN LISTS ARGN)
    string(REGEX MATCH "[0-9]$" section ${page})
    install(FILES man/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section} COMPONENT ${package})
  endforeach()
endfunction()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME rocport)
install_services(rocport rocport-cdi rocport-partition rocport-vfio)
install_pages(rocport rocport.1 rocport-config.5 rocport-hook.8 rocport-runtime.8)
install(FILES systemd/rocport-cdi.timer DESTINATION ${ROCPORT_SYSTEM_LIBDIR}/systemd/system)
install(FILES systemd/90-rocport.rules DESTINATION ${ROCPORT_SYSTEM_LIBDIR}/udev/rules.d)
install(FILES systemd/modules-load.conf DESTINATION lib/modules-load.d RENAME rocport.conf)
install(FILES config.toml DESTINATION ${data}/rocport)
install(PROGRAMS release/unconfigure DESTINATION ${data}/rocport)
install(FILES completions/rocport.bash DESTINATION ${data}/bash-completion/completions RENAME rocport)
install(FILES completions/_rocport DESTINATION ${data}/zsh/site-functions)

install_services(rocport-agent rocport-agent)
install_pages(rocport-agent rocport-agent.8)
install(DIRECTORY helm/rocport/files/monitoring DESTINATION ${data}/rocport COMPONENT rocport-agent)

if(ROCPORT_KUBERNETES)
  install_services(rocport-kubernetes rocport-plugin rocport-dra)
  install_pages(rocport-kubernetes kubectl-rocport.1 rocport-dra.8 rocport-plugin.8 rocport-scheduler.8)
  install(DIRECTORY scheduler DESTINATION ${data}/rocport COMPONENT rocport-kubernetes)
  install(FILES usage-rbac.yaml helm/rocport/files/device-classes.yaml helm/rocport/files/memory-policy.json
          DESTINATION ${data}/rocport COMPONENT rocport-kubernetes)
endif()
