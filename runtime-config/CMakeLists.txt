rocport_library(rocport_runtime_config LIBRARIES rocport_sys PkgConfig::yaml)
# dtl has a member that does not compile, and that nothing calls.
target_compile_options(rocport_runtime_config PRIVATE
  "$<$<CXX_COMPILER_ID:Clang>:-fdelayed-template-parsing;-Wno-delayed-template-parsing-in-cxx20>")
