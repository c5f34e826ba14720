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
  /// Puts a copy of device memory to pinned memory in a stream, as cuMemcpyAsync does.
  using Copier = std::function<void(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream)>;

  /// Each batch of pages is laid side by side in `staging`, which it pins while it lives.
  explicit MemoryReader(MutableByteSpan staging);

  /// Passes on, in order, every page that may differ from `known`, and brings `known` up to date.
  void read_changed(DeviceAddress address, std::uint64_t size, PageFingerprints& known,
                    const PageSink& sink, const Copier& copy = {});

  /// Passes on every page, in order.
  void read_all(DeviceAddress address, std::uint64_t size, const PageSink& sink);

  /// Empty for a range that is quicker to copy than to hash.
  PageFingerprints fingerprint(DeviceAddress address, std::uint64_t size);

 private:
  void copy_pages(DeviceAddress address, std::uint64_t size,
                  const std::vector<std::uint64_t>& pages, const PageSink& sink,
                  const Copier& copy);

  Owned<CUstream> stream_;
  MutableByteSpan staging_;
  Owned<void*> registration_;
  CUdeviceptr staging_on_device_;
  /// Loaded at once, since loading code later could wait for kernels that are running by then.
  LoadedKernels hasher_;
  CUfunction hash_pages_;
};

}  // namespace ptxstep
