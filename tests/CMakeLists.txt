find_package(GTest REQUIRED)
add_subdirectory(bench/kernel_shim)
