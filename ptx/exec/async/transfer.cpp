#include "ptx/exec/async/transfer.hpp"

#include "ptx/exec/async/mbarrier.hpp"
#include "ptx/exec/machine/observer.hpp"
#include "ptx/exec/math/floating.hpp"
#include "ptx/exec/math/reduction.hpp"

namespace ptxstep::ptx {

void check_bulk_size(const Site& site, std::uint64_t size) {
  if (size > 256 * kib) {
    raise_fault(site, FindingKind::OutOfBounds,
                fmt::format("a bulk copy of {} bytes is larger than any shared memory", size));
  }
}

void copy_located(const Site& site, std::byte* to, const std::byte* from, std::size_t size) {
  std::memmove(to, from, size);
  if (Observer* observer = observer_of(site.warp)) {
    observer->copy(site, to, from, size);
  }
}

void reduce_located(std::byte* to, const std::byte* from, std::size_t size, const Modes& modes) {
  const std::uint32_t width = width_of(modes.type);
  // Unlike an atomic in global memory, a sum of f32 flushes only where a tensor map says so.
  const Scalar combine = modes.type == Type::F32 ? math::float_add : math::reduce;
  for (std::size_t at = 0; at < size; at += width) {
    Sources in;
    std::memcpy(&in.a, to + at, width);
    std::memcpy(&in.b, from + at, width);
    const std::uint64_t result = combine(in, modes);
    std::memcpy(to + at, &result, width);
  }
}

void signal_bytes(const Site& site, Space space, std::uint64_t mbarrier, std::uint32_t bytes) {
  Mbarrier barrier(site, space, mbarrier);
  barrier.release_when_done(Asynchrony::Signalled);
  barrier.complete_transactions(bytes);
}

}  // namespace ptxstep::ptx
