#include "ptx/exec/async/transfer.hpp"

#include "ptx/exec/machine/observer.hpp"

namespace ptxstep::ptx {

void copy_located(const Site& site, std::byte* to, const std::byte* from, std::size_t size) {
  std::memmove(to, from, size);
  if (Observer* observer = observer_of(site.warp)) {
    observer->copy(site, to, from, size);
  }
}

}  // namespace ptxstep::ptx
