#pragma once

// Reads a snapshot's launches in the terms that NumPy needs.

#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep::python {

/// Its kernel, shape and operator, what it was recorded to find, and the names of its arrays.
Json describe_launch(const RecordedLaunch& recorded);

struct RecordedArray {
  Blob bytes;
  Json layout;  ///< The "type" and "shape", and where needed "offset" and "strides" in elements.
};

/// Returns nothing if the launch has no such array. Throws InputError if it left no outputs.
std::optional<RecordedArray> read_array(const RecordedLaunch& recorded, const std::string& name,
                                        bool before);

}  // namespace ptxstep::python
