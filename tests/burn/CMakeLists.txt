add_library(opencl-faults MODULE opencl_faults.cpp)
target_link_libraries(opencl-faults PRIVATE ${CMAKE_DL_LIBS})
