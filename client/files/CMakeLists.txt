find_package(nlohmann_json REQUIRED)

# Containers of tensors, and the runner of plans into them.
add_library(
  quantwire_files STATIC
  container.cc
  converted.cc
  cursor.cc
  file.cc
  finite.cc
  gguf.cc
  gguf_metadata.cc
  gguf_tensors.cc
  imatrix.cc
  json.cc
  mistaken.cc
  model_folder.cc
  model_writer.cc
  npy.cc
  npy_header.cc
  outputs.cc
  parameter_arrays.cc
  pipe.cc
  raw.cc
  rearranged.cc
  runner.cc
  safetensors.cc
  safetensors_tensors.cc
  sources.cc
  stored_tensor.cc
  transpose.cc)
target_link_libraries(quantwire_files PUBLIC quantwire_client quantwire_kernels absl::strings
                                             nlohmann_json::nlohmann_json)

# Reading the headers takes longer than compiling any of these files.
set_target_properties(quantwire_files PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
