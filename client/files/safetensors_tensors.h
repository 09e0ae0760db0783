// Quantized tensors in a safetensors file. The codes keep the tensor's NAME, each parameter array
// is one of its own, such as "NAME:scale", and the rest of the encoding is the text of an encoding
// file, in the metadata under "quantwire:NAME".

#pragma once

#include "client/files/container.h"

namespace quantwire::files {

extern const Container kSafetensors;

}  // namespace quantwire::files
