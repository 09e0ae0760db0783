find_package(nlohmann_json REQUIRED)

add_executable(client_tests convert_test.cc embedded_test.cc encoding_file_test.cc fault_test.cc
                            shared_test.cc spread_test.cc support.cc)
set_target_properties(client_tests PROPERTIES UNITY_BUILD ON)
target_compile_options(client_tests PRIVATE -O0)
target_compile_definitions(client_tests
                           PRIVATE SERVER_PATH="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/quantwire-server")
target_link_libraries(client_tests PRIVATE quantwire_client GTest::gtest_main)
add_dependencies(client_tests quantwire-server)
add_test(NAME client_tests COMMAND client_tests)

add_executable(conformance_driver conformance_driver.cc)
target_compile_options(conformance_driver PRIVATE -O0)
target_link_libraries(conformance_driver PRIVATE quantwire_client absl::strings
                                                 nlohmann_json::nlohmann_json)
