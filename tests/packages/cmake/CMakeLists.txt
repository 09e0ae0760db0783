# A project of its own, which knows quantwire only as an installed package.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)

find_package(quantwire REQUIRED)

add_executable(with_client with_client.cc)
target_link_libraries(with_client PRIVATE quantwire::client)

add_executable(with_kernels with_kernels.cc)
target_link_libraries(with_kernels PRIVATE quantwire::kernels)
