find_package(nlohmann_json REQUIRED)

add_executable(client_tests convert_test.cc fault_test.cc format_test.cc shared_test.cc support.cc
                            vectors_test.cc)
set_target_properties(client_tests PROPERTIES UNITY_BUILD ON)
target_compile_options(client_tests PRIVATE -O0)
target_compile_definitions(
  client_tests PRIVATE SERVER_PATH="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/quantwire-server"
                       TESTS_PATH="${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(client_tests PRIVATE quantwire_client GTest::gtest_main
                                           nlohmann_json::nlohmann_json)
add_dependencies(client_tests quantwire-server)
add_test(NAME client_tests COMMAND client_tests)
