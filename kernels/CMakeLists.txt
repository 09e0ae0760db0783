add_library(
  quantwire_kernels STATIC
  convert/byte_table.cc convert/column_weights.cc convert/converter.cc convert/error_meter.cc
  convert/row_padder.cc convert/transcoder.cc
  statistics/calibrate.cc statistics/distribution.cc statistics/histogram.cc
  statistics/least_error.cc statistics/observer.cc statistics/ranges.cc
  stream/parameter_feed.cc stream/parameter_window.cc stream/reader.cc stream/slice.cc
  stream/normalizer.cc stream/tile_decoder.cc stream/widener.cc
  plan/normalization.cc
  plan/catalog.cc plan/grid.cc plan/names.cc plan/plan.cc plan/scales.cc plan/shape.cc plan/side.cc
  engine/cpu_quota.cc engine/engine.cc engine/errors.cc engine/float_mode.cc engine/scalar.cc)

# aliases.json as rows of C++.
file(READ aliases.json aliases)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS aliases.json)
foreach(section types profiles)
  string(JSON rows GET "${aliases}" ${section})
  string(REGEX MATCHALL "\"[^\"]+\" *: *\"[^\"]+\"" rows "${rows}")
  list(TRANSFORM rows REPLACE "(.+):(.+)" "{\\1,\\2},")
  list(JOIN rows "\n" rows)
  file(CONFIGURE OUTPUT ${section}.inc CONTENT "${rows}\n")
endforeach()
target_include_directories(quantwire_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Most of these files take longer to read their headers than to compile.
set_target_properties(quantwire_kernels PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 14)
set_source_files_properties(engine/scalar.cc engine/avx2.cc engine/avx512.cc engine/neon.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Only these files may use a wider instruction set; the engine checks the CPU before it calls them.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(quantwire_kernels PRIVATE engine/avx2.cc engine/avx512.cc)
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # Moves the choices that hold for a whole run out of its loop, where they cost AVX2's short
    # batches up to a third of their speed.
    list(APPEND avx2 --param=max-unswitch-insns=1000)
    # GCC 12 warns of the undefined vectors inside its own intrinsics.
    list(APPEND avx512 -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
  set_source_files_properties(engine/avx2.cc PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(engine/avx512.cc PROPERTIES COMPILE_OPTIONS "${avx512}")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(quantwire_kernels PRIVATE engine/neon.cc)
endif()

# Nothing reads the floating-point exception flags, and saying so lets plain loops vectorize. It
# changes no result.
target_compile_options(quantwire_kernels PRIVATE $<$<CONFIG:Release>:-O3> -fno-trapping-math
                                                 -Wno-missing-field-initializers)
target_include_directories(quantwire_kernels
                           PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(quantwire_kernels PUBLIC absl::status absl::statusor
                      PRIVATE absl::cord absl::strings TBB::tbb)
