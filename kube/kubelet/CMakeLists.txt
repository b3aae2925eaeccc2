# The kubelet's protocols. They are apart from rocport_kube so that the scheduler extender links no gRPC.
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
# Its sockets are local, so the build without TLS serves.
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET GLOBAL grpc++_unsecure protobuf-lite)

# Loading gRPC's forty shared libraries would take a third of the plugin's start, and a fifth of its memory.
option(ROCPORT_STATIC_GRPC "Link gRPC, Protobuf and Abseil from their archives, where the system has them" ON)
if(ROCPORT_STATIC_GRPC)
  find_library(GRPC_ARCHIVE libgrpc++_unsecure.a)
  cmake_path(GET GRPC_ARCHIVE PARENT_PATH libdir)
  file(GLOB archives ${libdir}/libabsl_*.a)
  foreach(name grpc++_unsecure grpc_unsecure gpr upb address_sorting protobuf-lite cares)
    list(APPEND archives ${libdir}/lib${name}.a)
  endforeach()
  set(static_grpc -Wl,--start-group ${archives} -Wl,--end-group z)
  include(CheckCXXSourceCompiles)
  set(CMAKE_REQUIRED_LIBRARIES ${static_grpc})
  check_cxx_source_compiles("extern \"C\" void grpc_init();\nint main() { grpc_init(); }" GRPC_LINKS_STATICALLY)
  if(GRPC_LINKS_STATICALLY)
    set_target_properties(PkgConfig::grpc PROPERTIES INTERFACE_LINK_LIBRARIES "${static_grpc}")
  endif()
endif()

# rocport_protocol(NAME FILE): a library from a .proto of this folder or the caller's, which must say
# `option optimize_for = LITE_RUNTIME;`. For a.proto, sources then include <a.grpc.pb.h>.
function(rocport_protocol name file)
  cmake_path(GET file STEM stem)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(generated ${output}/${stem}.pb.cc ${output}/${stem}.grpc.pb.cc)
  file(MAKE_DIRECTORY ${output})
  add_custom_command(
    OUTPUT ${generated} ${output}/${stem}.pb.h ${output}/${stem}.grpc.pb.h
    COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${output} --grpc_out=${output}
            --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${CMAKE_CURRENT_SOURCE_DIR}/${file}
    DEPENDS ${file})
  add_library(${name} STATIC ${generated})
  # The build folder's path in __FILE__ would keep ccache from sharing the object between builds.
  target_compile_options(${name} PRIVATE -w -O1 -fmacro-prefix-map=${output}=.)
  target_compile_definitions(${name} PUBLIC GRPC_USE_PROTO_LITE)
  target_include_directories(${name} SYSTEM PUBLIC ${output})
  target_link_libraries(${name} PUBLIC PkgConfig::grpc)
endfunction()

# Each NAME.proto here is the library rocport_NAME.
file(GLOB protocols CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
foreach(protocol IN LISTS protocols)
  cmake_path(GET protocol STEM stem)
  rocport_protocol(rocport_${stem} ${protocol})
endforeach()

rocport_library(rocport_kubelet LIBRARIES rocport_kube rocport_podresources)
