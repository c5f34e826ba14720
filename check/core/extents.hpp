#pragma once

#include "check/core/checked_region.hpp"
#include "ptx/exec/machine/observer.hpp"

namespace ptxstep::ptx {

/// A buffer or a variable. Its addresses are those of its space.
struct Extent {
  std::string name;
  Space space = Space::Global;
  std::uint64_t begin = 0;
  std::uint64_t size = 0;
  std::uint32_t element_size = 0;

  bool holds(std::uint64_t address, std::uint64_t length) const {
    return fits_within(address - begin, length, size);
  }
  /// Elements of an unknown type are as large as the access.
  std::uint64_t element_size_for(std::uint64_t access_size) const {
    return element_size != 0 ? element_size : std::max<std::uint64_t>(access_size, 1);
  }
  std::int64_t index_at(std::uint64_t address, std::uint64_t access_size) const;
  /// Fills in the finding's buffer, index and address, and returns "x[3]".
  std::string locate(Finding& finding, std::uint64_t address, std::uint64_t access_size) const;
};

/// Constant variables lie among the global ones.
inline Space home_of(Space space) { return space == Space::Constant ? Space::Global : space; }

inline std::uint64_t address_of(const Accesses& accesses, unsigned lane) {
  return accesses.offset(lane) + (accesses.region != nullptr ? accesses.region->address() : 0);
}

/// The size of one of the values that an op moves.
std::uint64_t value_size_of(const Op& op, std::uint64_t length);

/// Names the places that a launch can reach.
class Extents {
 public:
  Extents(const LoweredKernel& kernel, const std::vector<CheckedRegion>& regions);

  Extent of(const MappedRegion& region) const;
  /// Where the variable lies for that thread.
  static Extent of(const VariableUse& variable, Warp& warp, unsigned lane);
  /// That which holds the address, or else its whole space.
  Extent around(const Accesses& accesses, std::uint64_t address) const;

 private:
  std::map<std::uint64_t, std::uint32_t> element_sizes_;
  std::map<std::string, const VariableUse*> shared_variables_;
};

}  // namespace ptxstep::ptx
