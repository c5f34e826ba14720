#pragma once

#include "replay/buffers/buffer_types.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep {

struct FoundBuffer {
  std::size_t number = 0;
  RecordedLaunch recorded;
  BufferOffset place;
};

/// What the user means by `name`, in the last of the launches that has it, or the first if
/// `before`. Throws InputError, with the names that there are, if none has.
FoundBuffer find_in_launches(const Snapshot& snapshot, const std::string& name,
                             LaunchRange launches, bool before);

/// How to read a buffer that the user named, or the array that a named pointer points to.
std::vector<TypedView> views_of_found(const FoundBuffer& found, const std::string& name,
                                      const Blob& contents, const ViewChoices& choices);

}  // namespace ptxstep
