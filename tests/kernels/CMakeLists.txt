find_package(nlohmann_json REQUIRED)

add_library(kernel_test_support STATIC cases.cc describe.cc feed.cc values.cc)
target_link_libraries(kernel_test_support PUBLIC quantwire_reference absl::strings absl::str_format)

add_executable(kernel_tests
  calibrate_test.cc converter_test.cc cpu_quota_test.cc description_test.cc errors_test.cc
  normalization_test.cc observer_test.cc property_test.cc searched_test.cc vectors_test.cc)
target_link_libraries(kernel_tests PRIVATE
  kernel_test_support GTest::gtest_main nlohmann_json::nlohmann_json)
target_compile_options(kernel_tests PRIVATE -O0)
set_source_files_properties(vectors_test.cc PROPERTIES
  COMPILE_DEFINITIONS VECTORS_DIR="${PROJECT_SOURCE_DIR}/tests/vectors")
add_test(NAME kernel_tests COMMAND kernel_tests --gtest_brief=1)

add_executable(kernel_memory_tests memory_test.cc)
target_link_libraries(kernel_memory_tests PRIVATE kernel_test_support GTest::gtest_main)
add_test(NAME kernel_memory_tests COMMAND kernel_memory_tests --gtest_brief=1)

add_executable(kernel_exhaustive EXCLUDE_FROM_ALL exhaustive.cc)
target_link_libraries(kernel_exhaustive PRIVATE kernel_test_support TBB::tbb)
# Vectorizes the loops that make the inputs and the expected results.
target_compile_options(kernel_exhaustive PRIVATE -O3)
