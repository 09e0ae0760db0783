# find_package(quantwire [COMPONENTS client kernels]) gives quantwire::client and
# quantwire::kernels. With no components it gives those that were installed.

include(CMakeFindDependencyMacro)

set(_quantwire_wanted ${quantwire_FIND_COMPONENTS})
if(NOT _quantwire_wanted)
  set(_quantwire_wanted client kernels)
endif()
if("client" IN_LIST _quantwire_wanted)
  # The client links the kernels.
  list(PREPEND _quantwire_wanted kernels)
  list(REMOVE_DUPLICATES _quantwire_wanted)
endif()
set(_quantwire_folder "${CMAKE_CURRENT_LIST_DIR}")

find_dependency(absl)
foreach(_quantwire_part IN LISTS _quantwire_wanted)
  if(NOT EXISTS "${_quantwire_folder}/quantwire-${_quantwire_part}.cmake")
    if(quantwire_FIND_REQUIRED_${_quantwire_part})
      set(quantwire_FOUND FALSE)
      set(quantwire_NOT_FOUND_MESSAGE "no component \"${_quantwire_part}\" is installed")
    endif()
    continue()
  endif()
  if(_quantwire_part STREQUAL "kernels")
    find_dependency(TBB)
  else()
    # Protobuf's own CMake package where it has one; Debian's has only CMake's module.
    find_package(Protobuf CONFIG QUIET)
    if(NOT Protobuf_FOUND)
      find_dependency(Protobuf)
    endif()
    find_dependency(gRPC CONFIG)
    find_dependency(OpenSSL)
  endif()
  include("${_quantwire_folder}/quantwire-${_quantwire_part}.cmake")
  set(quantwire_${_quantwire_part}_FOUND TRUE)
endforeach()
