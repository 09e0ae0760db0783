// Prints the int8 codes of five values, computed in this process.

#include <array>
#include <cstdint>
#include <iostream>
#include <span>

#include "quantwire/kernels/converter.h"
#include "quantwire/kernels/engine.h"

namespace kernels = quantwire::kernels;

int main() {
  const std::array<float, 5> values = {-100, -0.75, 0.25, 1.5, 100};
  std::array<int8_t, 5> codes{};
  const auto engine = kernels::Engine::Create({}).value();
  const kernels::Conversion conversion = {
      .input = {.shape = {5}, .source = {.dtype = "float32"}},
      .target = {.dtype = "int8", .parameters = {.scale = {0.5}}}};
  kernels::Converter converter = kernels::Converter::Create(engine, conversion).value();
  const auto step =
      converter.Step(std::as_bytes(std::span(values)), std::as_writable_bytes(std::span(codes)));
  if (!step.ok() || !converter.Finish().ok()) return 1;
  for (const int code : codes) std::cout << code << '\n';
}
