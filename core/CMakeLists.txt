rocport_library(rocport_sys FOLDERS sys)
# Debian ships fmt and toml++ as shared libraries only, and three of our programs are static.
target_compile_definitions(rocport_sys PUBLIC FMT_HEADER_ONLY TOML_HEADER_ONLY=0 ROCPORT_VERSION="${PROJECT_VERSION}")
# Reading and writing the spec is a fifth of the shim's time, in calls for each character that -O2 does not inline.
set_source_files_properties(sys/json.cpp PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3>")

rocport_library(rocport_host FOLDERS host LIBRARIES rocport_sys)
rocport_library(rocport_core FOLDERS config grant holdings start LIBRARIES rocport_host)
