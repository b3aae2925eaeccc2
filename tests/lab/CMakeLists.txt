# These run inside containers whose images hold no sanitizer runtime.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra" LINK_OPTIONS "")

add_executable(probe probe.cpp)
target_link_options(probe PRIVATE -static -s)

# It must need nothing but the C library, so that it proves nothing on rocport's behalf.
add_library(stand-in MODULE stand_in.cpp)
target_compile_options(stand-in PRIVATE -fno-exceptions -U_GLIBCXX_ASSERTIONS)
target_link_options(stand-in PRIVATE LINKER:--as-needed)
# <linux/kfd_ioctl.h> includes <drm/drm.h>, which Debian keeps under another folder name.
find_path(DRM_HEADERS drm.h PATH_SUFFIXES libdrm REQUIRED)
file(CREATE_LINK ${DRM_HEADERS} ${CMAKE_CURRENT_BINARY_DIR}/drm SYMBOLIC)
target_include_directories(stand-in SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# The tests link it against each ROCm tree, whose sonames differ.
add_library(hip-program STATIC hip_program.cpp)
set_target_properties(hip-program PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
