#pragma once

#include <string>

#include "capture/snapshot/snapshot.hpp"
#include "replay/export/memory_file.hpp"

namespace ptxstep {

/// The C++ that defines `launch_NUMBER` in the terms of assets/recording.hpp, with `code_CODE` as
/// its code. Its buffers' contents are added to `memory`.
std::string launch_source(std::size_t number, const RecordedLaunch& recorded, std::size_t code,
                          MemoryFile& memory);

}  // namespace ptxstep
