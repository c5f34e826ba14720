#pragma once

#include "capture/frameworks/pytorch/reader.hpp"

namespace ptxstep {

/// Adds the tensors of the Triton launch that this thread is making, by their arguments' names.
/// `site` says which of Python's frames has them. It takes the GIL, so hold no lock.
void add_triton_arguments(const CallSite& site, const TorchReader& reader, PoolTime time,
                          OperatorRecord& record);

}  // namespace ptxstep
