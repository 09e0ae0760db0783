find_package(CLI11 REQUIRED)

set(parsing command_line.cc dispatch.cc flags.cc)
set(commands
  calibrate.cc
  checkpoint.cc
  compare.cc
  compare_models.cc
  conversion.cc
  convert.cc
  drift.cc
  health.cc
  inputs.cc
  inspect.cc
  interrupt.cc
  main.cc
  model_input.cc
  progress.cc
  quantize_gguf.cc
  ranking.cc
  scheme_plan.cc
  service.cc
  suggest.cc
  summary.cc
  terminal.cc
  warnings.cc)
add_executable(quantwire ${parsing} ${commands})
target_compile_definitions(quantwire PRIVATE QUANTWIRE_VERSION="${PROJECT_VERSION}")
target_link_libraries(quantwire PRIVATE quantwire_files quantwire_kernels quantwire_models
                                        absl::str_format absl::time CLI11::CLI11)

# Reading the headers takes longer than compiling any of these files. The commands themselves touch
# no tensor's bytes, and optimizing them fully would take longer than compiling all the rest.
set_target_properties(quantwire PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${parsing} PROPERTIES UNITY_GROUP parsing)
set_source_files_properties(${commands} PROPERTIES UNITY_GROUP commands)
target_compile_options(quantwire PRIVATE -O1)
