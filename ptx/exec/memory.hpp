#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/blob.hpp"
#include "base/geometry.hpp"

namespace ptxstep::ptx {

struct Region {
  std::string name;
  DeviceAddress address;
  Blob contents;
  std::string symbol;  ///< Set for a module variable.
};

/// The global memory of a launch. A page is read from its blob when it is first touched.
class GlobalMemory {
 public:
  /// Throws InputError if regions overlap.
  explicit GlobalMemory(std::vector<Region> regions);
  GlobalMemory(GlobalMemory&& other) noexcept;
  GlobalMemory& operator=(GlobalMemory&& other) noexcept;
  ~GlobalMemory();

  /// What a region holds now. Regions are numbered as they were given.
  Blob contents(std::size_t region) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ptxstep::ptx
