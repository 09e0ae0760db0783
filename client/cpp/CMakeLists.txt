find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)

set(core src/buffers.cc src/calibration.cc src/client.cc src/cutter.cc src/delivery.cc
         src/embedded.cc src/input.cc src/kernel_types.cc src/statistics.cc src/tensor.cc)
set(wire src/remote/calibration.cc src/remote/connection.cc src/remote/convert.cc
         src/remote/convert_many.cc
         src/remote/messages.cc src/remote/region.cc src/remote/remote.cc src/remote/replica.cc
         src/remote/rpc.cc src/remote/shared_lane.cc src/remote/spread.cc src/tensor_message.cc)
add_library(quantwire_client STATIC ${core} ${wire} src/json_files.cc)
# Reading the headers takes longer than compiling any of these files. Only `wire` uses gRPC and
# Protobuf, so a program that calls nothing in it links neither.
set_target_properties(quantwire_client PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${core} PROPERTIES UNITY_GROUP core)
set_source_files_properties(${wire} PROPERTIES UNITY_GROUP wire)
target_compile_definitions(quantwire_client PRIVATE QUANTWIRE_VERSION="${PROJECT_VERSION}")
target_include_directories(quantwire_client
                           PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(
  quantwire_client
  PUBLIC absl::status absl::statusor absl::time
  PRIVATE quantwire_kernels quantwire_proto absl::cleanup absl::cord absl::strings OpenSSL::Crypto
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
