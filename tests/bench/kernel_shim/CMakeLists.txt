add_library(kernel_bench MODULE memory_limit.cc shim.cc)
target_link_libraries(kernel_bench PRIVATE quantwire_kernels TBB::tbb)
set_target_properties(kernel_bench PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
# The yardstick may use all that the measuring machine has.
if(NOT CMAKE_CROSSCOMPILING)
  set_source_files_properties(memory_limit.cc PROPERTIES COMPILE_OPTIONS -march=native)
endif()
