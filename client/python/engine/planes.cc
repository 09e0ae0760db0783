#include "client/python/engine/planes.h"

#include <cstddef>
#include <cstdint>

#include "client/python/engine/values.h"

namespace quantwire::python {
namespace {

constexpr int64_t kShortestRun = 32;

// The loops vectorize with a constant step, where there is a shuffle of bytes.
#ifdef __x86_64__
[[gnu::target_clones("avx2", "default")]]
#endif
void CopyEvery(int64_t step, const std::byte* __restrict in, int64_t count,
               std::byte* __restrict out) {
  if (step == 3) {
    for (int64_t i = 0; i < count; ++i) out[i] = in[3 * i];
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = in[4 * i];
  }
}

}  // namespace

bool CopyPlanes(nb::handle out, nb::handle x) {
  const Buffer input(x, PyBUF_STRIDES);
  const Buffer output(out, PyBUF_WRITABLE);
  const Py_buffer& view = input.view();
  if (view.itemsize != 1 || view.ndim == 0 || view.len != output.view().len) return false;
  const int64_t step = view.strides[view.ndim - 1];
  if (step != 3 && step != 4) return false;

  // The last axes make one run for as long as each row follows the one before.
  int outer = view.ndim;
  int64_t run = 1;
  while (outer > 0 && view.strides[outer - 1] == run * step) run *= view.shape[--outer];
  if (run < kShortestRun) return false;
  for (int64_t done = 0; done < view.len; done += run) {
    const auto* in = static_cast<const std::byte*>(view.buf);
    int64_t index = done / run;
    for (int axis = outer - 1; axis >= 0; index /= view.shape[axis--]) {
      in += index % view.shape[axis] * view.strides[axis];
    }
    CopyEvery(step, in, run, output.bytes().data() + done);
  }
  return true;
}

}  // namespace quantwire::python
