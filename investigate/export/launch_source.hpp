#pragma once

#include <string>

#include "investigate/export/memory_file.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// Returns C++ that defines `launch_NUMBER` with the types of assets/recording.hpp, and with
/// `code_CODE` as its code. Adds the contents of the launch's buffers to `memory`.
std::string launch_source(std::size_t number, const RecordedLaunch& recorded, std::size_t code,
                          MemoryFile& memory);

}  // namespace ptxstep
