// One launch overflows in one element, and the next turns that infinity into a NaN.

#include "gpu.hpp"

namespace scenarios {
namespace {

const Scenario overflow("overflow", [] {
  open_gpu();
  const std::array buffers{plain_memory(), plain_memory(), plain_memory(), plain_memory()};
  launch("fill", nullptr, buffers[0], 1.0F);
  launch("grow", nullptr, buffers[0], buffers[1]);
  launch("grow", nullptr, buffers[1], buffers[2]);
  launch("cancel", nullptr, buffers[2], buffers[3]);
  must(cuCtxSynchronize());
});

}  // namespace
}  // namespace scenarios
