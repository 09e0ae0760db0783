find_package(GTest REQUIRED)
add_subdirectory(bench/kernel_shim)
add_subdirectory(kernels)

if(QUANTWIRE_SERVICE)
  add_subdirectory(bench/cpp_client)
  add_subdirectory(cpp)
  add_subdirectory(fuzz)
endif()
