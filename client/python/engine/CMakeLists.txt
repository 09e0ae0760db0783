# quantwire._engine, the module behind Client.embedded(), for the Python in Python_EXECUTABLE.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(quantwire_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN quantwire
                    guest.cc jobs.cc module.cc planes.cc values.cc)
set_target_properties(
  quantwire_python
  PROPERTIES OUTPUT_NAME _engine
             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/quantwire
             LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
             UNITY_BUILD ON)
target_compile_definitions(quantwire_python PRIVATE QUANTWIRE_VERSION="${PROJECT_VERSION}")
target_compile_options(quantwire_python PRIVATE $<$<CONFIG:Release>:-O3>)
target_link_libraries(quantwire_python PRIVATE quantwire_kernels)
target_link_options(quantwire_python PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

install(TARGETS quantwire_python LIBRARY DESTINATION quantwire COMPONENT python EXCLUDE_FROM_ALL)
# nanobind is compiled in.
file(GLOB notices ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/*)
install(FILES ${notices} DESTINATION quantwire/licenses/nanobind COMPONENT python EXCLUDE_FROM_ALL)
