#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/blob.hpp"
#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// A hash, made on the GPU, of each whole page of a range when it was last read. An empty list or a
/// null hash stands for zeros.
using PageFingerprints = std::vector<Digest>;

/// Copies device memory to the host, skipping unchanged pages. It belongs to the context that is
/// current when it is made, and uses a stream of its own.
class MemoryReader {
 public:
  /// Enqueues a copy from device memory to pinned memory, as cuMemcpyAsync does.
  using Copier = std::function<void(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream)>;

  /// Pages are copied in batches into `staging`, which stays pinned for the reader's lifetime. With
  /// a `timeout` in seconds, a copy that takes longer throws DriverError.
  explicit MemoryReader(MutableByteSpan staging, double timeout = 0);

  /// Gives `sink` every page that may differ from `known`, in order, and updates `known`.
  void read_changed(DeviceAddress address, std::uint64_t size, PageFingerprints& known,
                    const PageSink& sink, const Copier& copy = {});

  /// Gives `sink` every page, in order.
  void read_all(DeviceAddress address, std::uint64_t size, const PageSink& sink,
                const Copier& copy = {});

  /// Empty for a range that is quicker to copy than to hash.
  PageFingerprints fingerprint(DeviceAddress address, std::uint64_t size);

 private:
  void wait() const;
  void copy_pages(DeviceAddress address, std::uint64_t size,
                  const std::vector<std::uint64_t>& pages, const PageSink& sink,
                  const Copier& copy);

  double timeout_;
  Owned<CUstream> stream_;
  MutableByteSpan staging_;
  Owned<void*> registration_;
  CUdeviceptr staging_on_device_;
  /// Loaded in the constructor, since a later load could block on kernels that are running by then.
  LoadedKernels hasher_;
  CUfunction hash_pages_;
};

}  // namespace ptxstep
