rocport_library(rocport_usage LIBRARIES rocport_node PkgConfig::sqlite ${CSV_LIBRARY} PkgConfig::text)

# Reports are a unit of their own, so that the agent, which makes none, does not load the libraries that read prices.
get_target_property(sources rocport_usage SOURCES)
set_target_properties(rocport_usage PROPERTIES UNITY_BUILD_MODE GROUP)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ledger)
list(FILTER sources INCLUDE REGEX "/(amount|heading|layout|prices|remarks|report[a-z_]*|sheet|vocabulary|words)\\.cpp$")
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP reports)
