# Which of a model's tensors gets which encoding. Nothing here reads or writes a file.
add_library(quantwire_models STATIC checkpoint_plan.cc gguf_mixes.cc gguf_plan.cc ignore.cc
                                    layers.cc schemes.cc)
target_link_libraries(quantwire_models PUBLIC quantwire_files)

# Reading the headers takes longer than compiling any of these files, and none touches tensor data.
set_target_properties(quantwire_models PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(quantwire_models PRIVATE -O1)
