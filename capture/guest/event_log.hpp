#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "base/geometry.hpp"

namespace ptxstep {

/// The program's last launches, allocations and frees. Adding one is cheap, and safe from any
/// thread.
class EventLog {
 public:
  using Lock = std::unique_lock<std::mutex>;

  /// Launches are numbered under this lock, so that they are logged in order.
  Lock lock() { return Lock(mutex_); }
  /// The name must outlive the log.
  void add_launch(const Lock& held, std::uint64_t sequence, const std::string* kernel,
                  const Dim3& grid, const Dim3& block);
  void add_graph(const Lock& held, std::uint64_t sequence, std::uint64_t launches);
  void add_allocation(DeviceAddress address, std::uint64_t size);
  void add_free(DeviceAddress address);

  /// Returns a line for each of the last events before that launch. The host may be far past it.
  std::vector<std::string> lines_up_to(std::uint64_t sequence) const;

 private:
  struct Event {
    const std::string* kernel = nullptr;  ///< Null unless it is a launch.
    std::uint64_t sequence = 0;
    Dim3 grid;
    Dim3 block;
    DeviceAddress address;
    std::uint64_t size = 0;  ///< 0 for a free.
    std::uint64_t graph_launches = 0;
  };

  void add(const Lock& held, const Event& event);

  mutable std::mutex mutex_;
  std::vector<Event> ring_;
  std::uint64_t added_ = 0;
};

}  // namespace ptxstep
