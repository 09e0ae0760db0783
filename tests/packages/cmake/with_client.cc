// Prints the int8 codes of five values, from the server whose address is the argument.

#include <cstdint>
#include <iostream>
#include <vector>

#include "quantwire/client.h"

int main(int /*argc*/, char** argv) {
  const std::vector<float> values = {-100, -0.75, 0.25, 1.5, 100};
  quantwire::Client client = quantwire::Client::Connect(argv[1]).value();
  const quantwire::Tensor codes =
      client.Quantize(quantwire::View(values, {5}), {.dtype = "int8", .scale = {0.5}}).value();
  for (const int code : codes.values<int8_t>()) std::cout << code << '\n';
}
