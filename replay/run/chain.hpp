#pragma once

#include <map>
#include <string>

#include "capture/snapshot/snapshot.hpp"

namespace ptxstep {

/// Carries each replayed launch's outputs into the inputs of the next.
class Chain {
 public:
  /// Puts replayed values in place of recorded ones, except where the recording shows that
  /// something other than a recorded launch has changed them since.
  void feed(Launch& launch) const;

  /// `replayed` ran as `launch`, whose buffers are the recorded launch's.
  void advance(const RecordedLaunch& recorded, const Launch& launch, const Outcome& replayed);
  /// The launch could not be replayed, so what it wrote stays as recorded.
  void skip(const RecordedLaunch& recorded);

 private:
  struct Divergent {
    Blob recorded;
    Blob replayed;
    std::size_t element_size = 1;
  };

  std::map<std::string, Divergent> buffers_;
};

}  // namespace ptxstep
