#pragma once

#include "capture/protocol/messages.hpp"

namespace ptxstep {

/// The first NaN or infinity at one place in the program.
struct Birth {
  std::uint64_t id = 0;
  bool is_nan = true;
  /// The operator did not make it: it came from the host, or from work that was not scanned.
  bool has_arrived = false;
  Operator op;
  DeviceAddress address;  ///< Of the first such element of an output.
  bool read_infinity = false;
  std::optional<Operator> infinity_source;  ///< With no tensors.
  /// What the operator overwrote may have held one already.
  bool has_unknown_past = false;

  int device = 0;
  DeviceInfo gpu;
  std::vector<LaunchDescription> launches;  ///< None if the operator only copied.
  bool is_in_graph = false;
  std::vector<PoolRange> pools;
  /// The inputs' copies, with addresses for offsets. Nothing if they were gone or too large.
  std::optional<std::vector<BackedUpRange>> inputs;
};

void to_json(Json& json, const Birth& birth);
void from_json(const Json& json, Birth& birth);

}  // namespace ptxstep
