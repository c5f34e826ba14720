#pragma once

#include <string>

#include "investigate/export/memory_file.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// The C++ that defines `launch_NUMBER` in the terms of assets/recording.hpp, with `code_CODE` as
/// its code. Its buffers' contents are added to `memory`.
std::string launch_source(std::size_t number, const RecordedLaunch& recorded, std::size_t code,
                          MemoryFile& memory);

}  // namespace ptxstep
