# Which of a model's tensors gets which encoding. Nothing here opens or writes a file.
add_library(
  quantwire_models STATIC
  checkpoint_plan.cc
  experts.cc
  families.cc
  gguf_mixes.cc
  gguf_plan.cc
  ignore.cc
  layers.cc
  layout.cc
  loader_names.cc
  quantized_model.cc
  schemes.cc
  shared_scales.cc)
target_link_libraries(quantwire_models PUBLIC quantwire_files)

# Reading the headers takes longer than compiling any of these files.
set_target_properties(quantwire_models PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# Only layout.cc touches tensor data.
set_source_files_properties(layout.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O3)
target_compile_options(quantwire_models PRIVATE -O1)
