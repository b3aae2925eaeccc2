find_package(SQLite3 REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
rocport_library(rocport_usage LIBRARIES rocport_node SQLite::SQLite3 ${CSV_LIBRARY})
