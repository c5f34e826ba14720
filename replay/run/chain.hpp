#pragma once

#include <map>
#include <ranges>

#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// Carries each replayed launch's outputs into the inputs of the next.
class Chain {
 public:
  /// Follows the copies and memsets that the program made before a launch.
  void follow(const std::vector<Transfer>& transfers);

  /// Puts replayed values in place of recorded ones, except where the recording shows that
  /// something else has changed them since.
  void feed(Launch& launch) const;

  /// `replayed` ran as `launch`, whose buffers are the recorded launch's.
  void advance(const RecordedLaunch& recorded, const Launch& launch, const Outcome& replayed);
  /// For a launch that could not be replayed: what it wrote keeps its recorded values.
  void skip(const RecordedLaunch& recorded);

 private:
  /// A range of memory whose contents after the replay differ from the recording's.
  struct Divergent {
    Blob recorded;
    Blob replayed;
    std::size_t element_size = 1;
  };
  using Stretches = std::map<DeviceAddress, Divergent>;  ///< The ranges never overlap.
  using StretchRange = std::ranges::subrange<Stretches::const_iterator>;

  StretchRange overlapping(DeviceAddress begin, DeviceAddress end) const;
  /// Returns the parts of the divergent ranges that lie within [begin, end).
  Stretches within(DeviceAddress begin, DeviceAddress end) const;
  void forget(DeviceAddress begin, std::uint64_t size);

  Stretches stretches_;
};

}  // namespace ptxstep
