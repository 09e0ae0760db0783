# What `cmake --install` puts in place. Each library has an export set of its own, so that a user of
# the kernels needs no gRPC.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/quantwire)

# install_component(NAME HEADER_FOLDER [PRIVATE_TARGET...]) for the target quantwire_NAME.
function(install_component name headers)
  set_target_properties(quantwire_${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(quantwire_${name} PUBLIC cxx_std_20)
  install(TARGETS quantwire_${name} ${ARGN} EXPORT quantwire-${name}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY ${headers}/ TYPE INCLUDE)
  install(EXPORT quantwire-${name} NAMESPACE quantwire:: DESTINATION ${package_folder})
endfunction()

install_component(kernels kernels/include)
if(QUANTWIRE_SERVICE)
  install_component(client client/cpp/include quantwire_proto)
  install(TARGETS quantwire quantwire-server)
  install(DIRECTORY proto/quantwire TYPE INCLUDE)
endif()

write_basic_package_version_file(quantwireConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/quantwireConfig.cmake ${PROJECT_BINARY_DIR}/quantwireConfigVersion.cmake
        DESTINATION ${package_folder})
