# The libraries that the programs use, each as the target PkgConfig::NAME.
# A bundled build links in every library whose soname differs between distributions, so that one build runs on all.
include(CheckCXXSourceCompiles)
include(CMakePushCheckState)

pkg_check_modules(magic REQUIRED libmagic)
if(NOT DEFINED ROCPORT_BUNDLE AND NOT ROCPORT_SANITIZE)
  cmake_push_check_state()
  set(CMAKE_REQUIRED_LINK_OPTIONS -static-pie)
  set(CMAKE_REQUIRED_LIBRARIES yaml-cpp sqlite3 csv icuuc icudata microhttpd drm seccomp ncursesw tinfo
                               ${magic_STATIC_LIBRARIES})
  check_cxx_source_compiles("#include <magic.h>\nint main() { return !magic_buffer(0, 0, 0); }" ARCHIVES_LINK)
  cmake_pop_check_state()
endif()
option(ROCPORT_BUNDLE "Make rocport static, and link most libraries into the other programs" ${ARCHIVES_LINK})

# rocport_dependency(NAME MODULES ... [BUNDLED ...]): BUNDLED is what a bundled build links in place of the modules.
function(rocport_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 dependency "" "" "MODULES;BUNDLED")
  pkg_check_modules(${name} REQUIRED IMPORTED_TARGET GLOBAL ${dependency_MODULES})
  if(ROCPORT_BUNDLE AND dependency_BUNDLED)
    set_target_properties(PkgConfig::${name} PROPERTIES INTERFACE_LINK_LIBRARIES "${dependency_BUNDLED}")
  endif()
endfunction()

list(TRANSFORM magic_STATIC_LIBRARIES REPLACE "(.+)" "-l:lib\\1.a" OUTPUT_VARIABLE magic_archives)
rocport_dependency(text MODULES icu-uc libmagic BUNDLED -l:libicuuc.a icu_data ${magic_archives})
rocport_dependency(yaml MODULES yaml-cpp BUNDLED -l:libyaml-cpp.a)
rocport_dependency(sqlite MODULES sqlite3 BUNDLED -l:libsqlite3.a)
rocport_dependency(drm MODULES libdrm BUNDLED -l:libdrm.a)
rocport_dependency(http MODULES gnutls libmicrohttpd BUNDLED -l:libmicrohttpd.a gnutls)
rocport_dependency(service MODULES libsystemd libcap libseccomp BUNDLED systemd cap -l:libseccomp.a)
rocport_dependency(curses MODULES ncursesw BUNDLED -l:libncursesw.a -l:libtinfo.a)
rocport_dependency(udev MODULES libudev)
if(ROCPORT_KUBERNETES)
  rocport_dependency(curl MODULES libcurl BUNDLED unversioned_curl)
endif()

if(NOT ROCPORT_BUNDLE)
  find_library(CSV_LIBRARY csv REQUIRED)
  return()
endif()
set(CSV_LIBRARY -l:libcsv.a)
set(bundle ${CMAKE_CURRENT_LIST_DIR}/bundle)

find_library(ICU_DATA libicudata.a REQUIRED)
add_custom_command(OUTPUT icu_data.s COMMAND ${bundle}/trim-icu-data ${CMAKE_OBJCOPY} ${ICU_DATA} ${text_icu-uc_VERSION}
                   DEPENDS ${bundle}/trim-icu-data ${ICU_DATA})
add_custom_command(OUTPUT icu_data.o COMMAND ${CMAKE_CXX_COMPILER} -c icu_data.s DEPENDS icu_data.s)
add_library(icu_data STATIC icu_data.o)
set_target_properties(icu_data PROPERTIES LINKER_LANGUAGE CXX)

add_library(stand_ins OBJECT ${bundle}/stand_ins.cpp)
target_link_options(stand_ins INTERFACE LINKER:--wrap=dlopen,--wrap=arc4random)

if(ROCPORT_KUBERNETES)
  find_library(CURL_LIBRARY curl REQUIRED)
  add_custom_command(OUTPUT unversioned_curl.cpp COMMAND ${bundle}/list-curl-functions ${CMAKE_NM} ${CURL_LIBRARY}
                     DEPENDS ${bundle}/list-curl-functions ${CURL_LIBRARY})
  add_library(unversioned_curl SHARED ${CMAKE_CURRENT_BINARY_DIR}/unversioned_curl.cpp)
  # It has the real library's soname, and no program may find it at run time.
  set_target_properties(unversioned_curl PROPERTIES NO_SONAME ON LINK_OPTIONS LINKER:-soname,libcurl.so.4)
  set(CMAKE_SKIP_RPATH ON)
endif()
