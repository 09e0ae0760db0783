# The messages of gRPC's health and reflection services.
set(protos server/proto/health.proto server/proto/reflection.proto)
set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(generated ${generated_dir}/server/proto/health.pb.cc ${generated_dir}/server/proto/reflection.pb.cc)
file(MAKE_DIRECTORY ${generated_dir})
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${QUANTWIRE_PROTOC} -I. --cpp_out=${generated_dir} ${protos}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  DEPENDS proto/health.proto proto/reflection.proto)
add_library(quantwire_server_proto STATIC ${generated})
target_include_directories(quantwire_server_proto SYSTEM PUBLIC ${generated_dir})
target_link_libraries(quantwire_server_proto PUBLIC protobuf::libprotobuf)

# What calls mean, with no network: all that the fuzzer needs.
add_library(
  quantwire_sessions STATIC
  core/metrics.cc
  core/regions.cc
  core/state.cc
  rpc/calibrate.cc
  rpc/convert.cc
  rpc/convert_many.cc
  rpc/health.cc
  rpc/messages.cc
  rpc/methods.cc
  rpc/observe.cc
  rpc/reflection.cc
  rpc/tensor_session.cc
  rpc/translate.cc
  rpc/unary_methods.cc)
target_compile_definitions(quantwire_sessions PUBLIC QUANTWIRE_VERSION="${PROJECT_VERSION}")
target_link_libraries(
  quantwire_sessions
  PUBLIC quantwire_kernels quantwire_proto absl::statusor absl::strings
  PRIVATE quantwire_server_proto prometheus-cpp::core)

add_library(
  quantwire_server STATIC
  core/log.cc
  net/address.cc
  net/call.cc
  net/dispatcher.cc
  net/event_loop.cc
  net/http.cc
  net/security.cc
  net/side_socket.cc
  net/tls_files.cc
  server.cc)
target_link_libraries(
  quantwire_server
  PUBLIC absl::statusor
  PRIVATE quantwire_sessions quantwire_reference absl::time nlohmann_json::nlohmann_json
          OpenSSL::SSL PkgConfig::libevent spdlog::spdlog)

add_executable(quantwire-server main/flags.cc main/library_logs.cc main/main.cc)
target_link_libraries(quantwire-server PRIVATE quantwire_server quantwire_sessions CLI11::CLI11
                                               absl::synchronization PkgConfig::libevent)
if(TARGET absl::log_initialize)
  target_link_libraries(quantwire-server PRIVATE absl::log_initialize absl::log_globals
                                                 absl::log_sink_registry)
endif()
# Their header-only libraries take far longer to optimize than to run. Not -O0: the linker would
# give the whole program these files' copies of std::string.
set_source_files_properties(core/log.cc main/flags.cc PROPERTIES COMPILE_OPTIONS -O1)

# Parsing gRPC's and Protobuf's headers is most of the cost of compiling a file.
set_target_properties(quantwire_sessions quantwire_server PROPERTIES UNITY_BUILD ON
                                                                     UNITY_BUILD_BATCH_SIZE 0)
