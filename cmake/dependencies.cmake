# Finds the compiler and every library that the chosen parts need. The first that is missing stops
# the build, with one line that installs them all.

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "quantwire's engine and programs need Linux. Its Python client runs anywhere:\n"
                      " pip install ./client/python")
endif()

set(debian_packages g++ libabsl-dev libtbb-dev)
if(QUANTWIRE_SERVICE)
  list(APPEND debian_packages libcli11-dev libevent-dev libgrpc++-dev libprotobuf-dev libspdlog-dev
       libssl-dev nlohmann-json3-dev pkg-config prometheus-cpp-dev protobuf-compiler
       protobuf-compiler-grpc)
endif()
if(QUANTWIRE_PYTHON)
  list(APPEND debian_packages python3-dev)
endif()
if(QUANTWIRE_TESTS)
  list(APPEND debian_packages libgmock-dev libgtest-dev)
endif()

function(require what found)
  if(NOT ${found})
    list(JOIN debian_packages " " packages)
    # CMake does not wrap a line that starts with a space.
    message(FATAL_ERROR "${what} is missing. On Debian or Ubuntu, this installs all that is needed:\n"
                        " sudo apt-get install ${packages}\n"
                        "For other systems, see \"Without ./dev\" in docs/development.md.")
  endif()
endfunction()

macro(require_package name)
  find_package(${name} QUIET ${ARGN})
  require(${name} ${name}_FOUND)
endmacro()

if(NOT DEFINED CMAKE_CXX_COMPILER)
  include(CheckLanguage)
  check_language(CXX)
  set(compiler ${CMAKE_CXX_COMPILER})
  # Its answer would outlast an install, and lacks the arguments in $CXX.
  unset(CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)
  require("A C++ compiler" compiler)
endif()
enable_language(C CXX)

require_package(absl)
require_package(TBB)

if(QUANTWIRE_SERVICE)
  # gRPC's package fails in its own words without these, so they come first.
  find_program(QUANTWIRE_PROTOC protoc)
  require(protoc QUANTWIRE_PROTOC)
  find_program(QUANTWIRE_GRPC_PLUGIN grpc_cpp_plugin)
  require(grpc_cpp_plugin QUANTWIRE_GRPC_PLUGIN)
  require_package(OpenSSL)
  require_package(PkgConfig)
  # Protobuf's own CMake package where it has one; Debian's has only CMake's module.
  find_package(Protobuf CONFIG QUIET)
  if(NOT Protobuf_FOUND)
    require_package(Protobuf)
  endif()
  require_package(gRPC CONFIG)

  require_package(CLI11)
  require_package(nlohmann_json)
  require_package(prometheus-cpp)
  require_package(spdlog)
  pkg_check_modules(libevent QUIET IMPORTED_TARGET libevent_core libevent_extra libevent_pthreads)
  require(libevent libevent_FOUND)
endif()

if(QUANTWIRE_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  require("Python.h, of Python 3.10 or later," Python_FOUND)
endif()

if(QUANTWIRE_TESTS)
  require_package(GTest)
endif()
