find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)

add_library(
  quantwire_client STATIC
  src/calibration.cc
  src/client.cc
  src/connection.cc
  src/convert.cc
  src/download.cc
  src/json_files.cc
  src/job.cc
  src/memory.cc
  src/messages.cc
  src/replica.cc
  src/rpc.cc
  src/shared_lane.cc
  src/statistics.cc
  src/tensor.cc
  src/upload.cc)
# Reading the gRPC and Protobuf headers takes longer than compiling any of these files.
set_target_properties(quantwire_client PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(src/json_files.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(quantwire_client
                           PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(
  quantwire_client
  PUBLIC absl::status absl::statusor absl::time
  PRIVATE quantwire_proto absl::cleanup absl::cord absl::strings OpenSSL::Crypto
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
