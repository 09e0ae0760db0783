add_library(quantwire_kernels INTERFACE)
target_include_directories(quantwire_kernels INTERFACE include)
target_link_libraries(quantwire_kernels INTERFACE absl::status absl::statusor)
