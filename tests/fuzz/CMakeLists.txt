add_custom_target(fuzzers)

# Only ./dev fuzz links a fuzzer. Other builds know its source, so that clang-tidy reads it.
function(add_fuzzer name source)
  if(CMAKE_BUILD_TYPE STREQUAL "Fuzz")
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
  endif()
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_dependencies(fuzzers ${name})
endfunction()

add_fuzzer(fuzz_requests requests.cc quantwire_sessions)
add_fuzzer(fuzz_files files.cc quantwire_files)
add_fuzzer(fuzz_gguf gguf.cc quantwire_files)
