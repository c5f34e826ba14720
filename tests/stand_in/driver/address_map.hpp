#pragma once

#include <optional>
#include <vector>

#include "tests/stand_in/driver/pages.hpp"
#include "tests/stand_in/driver/state.hpp"

namespace ptxstep::stand_in {

/// What cuMemCreate makes, and what lies behind cuMemAlloc.
struct PhysicalMemory {
  File file;
  CUmemAllocationProp properties{};
  int handles = 0;
};

/// One allocation, or one piece that cuMemMap has mapped.
struct Mapping {
  enum class Kind { Plain, Opened, Pooled, Mapped, Variable, Pinned, Registered, Managed };

  Kind kind = Kind::Plain;
  std::uint64_t address = 0;
  std::uint64_t size = 0;  ///< As it was asked for. Kernels can reach the rest of its pages too.
  std::shared_ptr<Pages> contents;
  /// Keeps the host from its addresses. For a mapped piece, it is the program's reservation.
  std::shared_ptr<Pages> reservation;
  std::shared_ptr<PhysicalMemory> physical;
  CUmemoryPool pool = nullptr;
  std::string symbol;
  const void* module = nullptr;
  std::uint64_t id = 0;
  bool is_open = true;    ///< To the device.
  bool is_freed = false;  ///< By cuMemFreeAsync. Earlier work may still use it.

  std::uint64_t first_page() const { return align_down(address, host_page_size); }
  bool is_on_host() const;
};

/// A stretch of host memory, and what keeps it there.
struct HostPiece {
  MutableByteSpan bytes;
  std::shared_ptr<Pages> owner;
};

/// All the addresses that the driver knows.
class AddressMap {
 public:
  const std::map<std::uint64_t, Mapping>& all() const { return mappings_; }
  /// Changes whenever what kernels can reach does.
  std::uint64_t version() const { return version_; }

  Mapping& add(Mapping mapping);
  /// Gives `mapping.contents` device addresses of their own.
  Mapping& add_on_device(Mapping mapping);
  void remove(std::uint64_t address);
  /// Mapped and pooled memory outlive a context.
  void remove_those_of_context();
  void set_open(Mapping& mapping, bool is_open);

  /// What the program may ask about, or null.
  Mapping* find(std::uint64_t address);
  /// Refuses the call unless there is one, of that kind, that starts there.
  Mapping& starting_at(std::uint64_t address, Mapping::Kind kind);
  /// Null unless the device can reach it. It may have been freed, or lie in an allocation's slack.
  Mapping* reach(std::uint64_t address);
  /// Empty if the device cannot reach all of it.
  std::optional<std::vector<HostPiece>> pieces_of(std::uint64_t address, std::uint64_t size);

  bool overlaps_pages(std::uint64_t address, std::uint64_t size) const;
  std::uint64_t free_device_bytes() const;

 private:
  Mapping* on_page_of(std::uint64_t address);

  std::map<std::uint64_t, Mapping> mappings_;  // By first page.
  std::uint64_t version_ = 0;
};

/// Refuses a copy or a memset unless it lies in one allocation, or in open pieces that adjoin.
void check_transfer_range(std::uint64_t address, std::uint64_t size);

/// Does what cuMemAlloc does.
std::uint64_t allocate_on_device(std::uint64_t size);

}  // namespace ptxstep::stand_in
