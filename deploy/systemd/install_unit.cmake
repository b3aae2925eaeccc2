# Runs during `cmake --install`, because --prefix can differ from the prefix that the build was configured with.
function(rocport_install_unit name bindir libdir scratch)
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
  cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY "${prefix}")
  cmake_path(ABSOLUTE_PATH libdir BASE_DIRECTORY "${prefix}")
  string(REPLACE "%" "%%" bindir "${bindir}")
  file(READ "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/sandbox.conf" sandbox)
  string(STRIP "${sandbox}" sandbox)
  string(JOIN " " kubelets kubelet.service k3s.service k3s-agent.service rke2-server.service rke2-agent.service
         k0sworker.service k0scontroller.service snap.microk8s.daemon-kubelite.service)
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${name}.in" "${scratch}/${name}" @ONLY NO_SOURCE_PERMISSIONS)
  # file(INSTALL) takes two files written in the same second for equal.
  file(REMOVE "$ENV{DESTDIR}${libdir}/systemd/system/${name}")
  file(INSTALL "${scratch}/${name}" DESTINATION "${libdir}/systemd/system")
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()
