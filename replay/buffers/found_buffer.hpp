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

/// Finds the buffer `name` in the last launch that has it, or in the first if `before` is set. If
/// no launch has it, throws an InputError that lists the buffers' names.
FoundBuffer find_in_launches(const Snapshot& snapshot, const std::string& name,
                             LaunchRange launches, bool before);

/// The tensor that the user named. Null for a buffer or a pointer, or if --as gives `name` a view.
const Tensor* tensor_of_found(const FoundBuffer& found, const std::string& name,
                              const ViewChoices& choices);

/// Returns the views for a buffer that the user named, or for the array behind a named pointer.
std::vector<TypedView> views_of_found(const FoundBuffer& found, const std::string& name,
                                      const Blob& contents, const ViewChoices& choices);

}  // namespace ptxstep
