add_library(quantwire_reference STATIC
  embeddings.cc formats.cc ggml.cc groups.cc normalization.cc reference.cc rounding.cc scales.cc
  searched.cc searches.cc self_check.cc)
# Only self_check.cc calls the kernels. The rest uses their plain structs and none of their code.
target_link_libraries(quantwire_reference PUBLIC quantwire_kernels PRIVATE absl::strings)
