add_executable(quantwire-null-server null_server.cc)
target_link_libraries(quantwire-null-server PRIVATE gRPC::grpc++)

add_executable(quantwire-client-bench client_bench.cc)
target_link_libraries(quantwire-client-bench PRIVATE quantwire_client gRPC::grpc++)
