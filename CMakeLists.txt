cmake_minimum_required(VERSION 3.22)
project(quantwire VERSION 0.2.0 LANGUAGES NONE)

option(QUANTWIRE_SERVICE "Build the server, the client and the command, which need gRPC" ON)
option(QUANTWIRE_PYTHON "Build the embedded engine for Python, which needs nanobind" OFF)
option(QUANTWIRE_TESTS "Build the tests and benchmarks" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
include(cmake/dependencies.cmake)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# A fused multiply-add rounds once where the profiles round twice.
add_compile_options(-ffp-contract=off -Wall -Wextra)
include_directories(${PROJECT_SOURCE_DIR})

add_subdirectory(kernels)
add_subdirectory(kernels/reference)

if(QUANTWIRE_SERVICE)
  add_subdirectory(proto)
  add_subdirectory(server)
  add_subdirectory(client/cpp)
  add_subdirectory(client/files)
  add_subdirectory(client/models)
  add_subdirectory(client/cli)
endif()

if(QUANTWIRE_PYTHON)
  add_subdirectory(client/python/engine)
endif()

include(cmake/install.cmake)
# What pip puts in the Python package, beside the client and the engine.
if(SKBUILD)
  install(TARGETS quantwire quantwire-server DESTINATION quantwire/bin COMPONENT python)
  install(FILES packaging/launcher.py DESTINATION . RENAME _quantwire_launcher.py COMPONENT python)
endif()

if(QUANTWIRE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
