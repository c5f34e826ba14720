#pragma once

#include <optional>
#include <vector>

#include "base/finding.hpp"
#include "harness/model/launch.hpp"

namespace ptxstep {

/// One allocation, or module variable, of a captured program.
struct Allocation {
  DeviceAddress address;
  std::uint64_t size = 0;
  MemoryKind kind = MemoryKind::Device;
  std::uint64_t id = 0;  ///< Tells it from an earlier one at the same address.
  std::string symbol;
  bool on_another_gpu = false;

  DeviceAddress end() const { return address + size; }
  std::string as_gap() const { return "another GPU's memory at " + to_string(address); }
  friend bool operator==(const Allocation&, const Allocation&) = default;
};

/// The room that they take when each begins a page.
inline std::uint64_t paged_size_of(const std::vector<Allocation>& allocations) {
  std::uint64_t total = 0;
  for (const Allocation& allocation : allocations) {
    total += align_up(allocation.size, page_size);
  }
  return total;
}

/// The GPU as a captured program has it: all that the recorder asks of the driver.
class Guest {
 public:
  virtual ~Guest() = default;

  /// Waits for the work that has been issued, and returns the fault if that ended in one.
  virtual std::optional<Finding> synchronize() = 0;

  /// The aligned words among `bytes` that may be pointers; some may not be. Safe from many threads.
  virtual std::vector<DeviceAddress> possible_pointers(ByteSpan bytes) const = 0;
  /// An address in each allocation that the program has.
  virtual std::vector<DeviceAddress> all_allocations() const = 0;
  virtual std::optional<Allocation> find_allocation(DeviceAddress address) = 0;

  /// Passes on, in order, the pages that may have changed since the last call with this `state`,
  /// or that may not be zeros if `state` is new.
  virtual void read_changed(const Allocation& allocation, std::vector<Digest>& state,
                            const PageSink& sink) = 0;
};

}  // namespace ptxstep
