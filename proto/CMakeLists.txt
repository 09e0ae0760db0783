set(protos quantwire/v1/tensor.proto quantwire/v1/quantizer.proto)
set(generated
    quantwire/v1/tensor.pb.cc quantwire/v1/quantizer.pb.cc quantwire/v1/quantizer.grpc.pb.cc)
list(TRANSFORM generated PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${QUANTWIRE_PROTOC} -I. --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
          --grpc_out=${CMAKE_CURRENT_BINARY_DIR} --plugin=protoc-gen-grpc=${QUANTWIRE_GRPC_PLUGIN}
          ${protos}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${protos})

add_library(quantwire_proto STATIC ${generated})
target_include_directories(quantwire_proto SYSTEM
                           PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(quantwire_proto PUBLIC gRPC::grpc++ protobuf::libprotobuf)
