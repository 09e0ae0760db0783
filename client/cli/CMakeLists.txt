find_package(CLI11 REQUIRED)

# The files that the command reads and writes.
add_library(quantwire_files STATIC file.cc npy.cc npy_header.cc transpose.cc)
target_link_libraries(quantwire_files PUBLIC quantwire_client absl::strings)

add_executable(quantwire convert.cc interrupt.cc main.cc service.cc terminal.cc)
target_compile_definitions(quantwire PRIVATE QUANTWIRE_VERSION="${PROJECT_VERSION}")
# Optimizing CLI11 takes longer than compiling all the rest.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(quantwire PRIVATE quantwire_files quantwire_server CLI11::CLI11)
