# rocport_library(NAME [FOLDERS ...] [LIBRARIES ...]): every source of these folders, else of this one, but those that
# hold a main().
function(rocport_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "" "FOLDERS;LIBRARIES")
  set(patterns *.cpp)
  if(library_FOLDERS)
    list(TRANSFORM library_FOLDERS APPEND /*.cpp OUTPUT_VARIABLE patterns)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "main\\.cpp$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${library_LIBRARIES})
  # These turn on a library's implementation with a macro, which must come before its header.
  list(FILTER sources INCLUDE REGEX "_library\\.cpp$")
  set_property(SOURCE ${sources} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# rocport_program(NAME PACKAGE [STATIC] SOURCES ... LIBRARIES ...): a program, installed as part of PACKAGE.
# STATIC keeps the loader, and so a container's LD_PRELOAD, out of it. Sanitizers cannot link that way.
function(rocport_program name package)
  cmake_parse_arguments(PARSE_ARGV 2 program "STATIC" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${program_SOURCES})
  target_link_libraries(${name} PRIVATE ${program_LIBRARIES})
  if(ROCPORT_SANITIZE)
    target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:sanitizer_defaults>)
  elseif(program_STATIC)
    target_link_options(${name} PRIVATE -static-pie
                                        $<$<BOOL:${RELOCATIONS_PACK}>:LINKER:-z,pack-relative-relocs>)
  elseif(ROCPORT_BUNDLE)
    # libgcc_s stays shared: its archive needs a newer glibc than RHEL 9 has.
    target_link_options(${name} PRIVATE -static-libstdc++)
  endif()
  target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:stand_ins>)
  install(TARGETS ${name} COMPONENT ${package})
endfunction()

# Adds every folder below this one that has a CMakeLists.txt.
function(rocport_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()
