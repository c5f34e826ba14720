#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/blob.hpp"
#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// What each whole page of a range held when it was last looked at, as a hash made on the GPU.
/// Empty, or null for a page, stands for zeros.
using PageFingerprints = std::vector<Digest>;

/// Copies device memory to the host, leaving behind the pages that have not changed. It belongs to
/// the context that is current when it is made, and works on a stream of its own.
class MemoryReader {
 public:
  MemoryReader();

  /// Passes on, in order, every page that may differ from `known`, and brings `known` up to date.
  void read_changed(DeviceAddress address, std::uint64_t size, PageFingerprints& known,
                    const PageSink& sink);

  /// Passes on every page, in order.
  void read_all(DeviceAddress address, std::uint64_t size, const PageSink& sink);

  /// Empty for a range that is quicker to copy than to hash.
  PageFingerprints fingerprint(DeviceAddress address, std::uint64_t size);

 private:
  void copy_pages(DeviceAddress address, std::uint64_t size,
                  const std::vector<std::uint64_t>& pages, const PageSink& sink);

  Owned<CUstream> stream_;
  Owned<void*> staging_;
  std::optional<Owned<CUmodule>> hasher_;
};

}  // namespace ptxstep
