add_executable(file_tests finite_test.cc)
target_compile_options(file_tests PRIVATE -O0)
target_link_libraries(file_tests PRIVATE quantwire_files GTest::gtest_main)
add_test(NAME file_tests COMMAND file_tests)
