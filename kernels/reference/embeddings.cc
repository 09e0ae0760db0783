#include "kernels/reference/embeddings.h"

#include <algorithm>
#include <cmath>

namespace quantwire::reference {

bool HasFloatRange(std::string_view profile) {
  return profile == "faiss" || profile == "sentence-transformers";
}

int64_t StepOf(std::string_view profile, float x, const Group& group) {
  const float width = group.max - group.min;
  float steps = 0;
  if (profile == "faiss") {
    if (width != 0) steps = 255 * ((x - group.min) / width);
  } else {
    const float step = width / 255;
    steps = (x - group.min) / (step == 0 ? 1 : step);
  }
  return std::isnan(steps) ? 0 : static_cast<int64_t>(std::clamp(steps, 0.0f, 255.0f));
}

float MiddleOfStep(std::string_view profile, int64_t step, const Group& group) {
  const float middle = static_cast<float>(step) + 0.5f;
  const float width = group.max - group.min;
  return group.min + (profile == "faiss" ? middle / 255 * width : middle * (width / 255));
}

int64_t BitIndex(std::string_view profile, const Shape& shape, int64_t position) {
  const int64_t width = shape.empty() ? 1 : shape.back();
  const int64_t column = position % width;
  const int64_t byte = position / width * ((width + 7) / 8) + column / 8;
  return 8 * byte + (profile == "faiss" ? column % 8 : 7 - column % 8);
}

}  // namespace quantwire::reference
