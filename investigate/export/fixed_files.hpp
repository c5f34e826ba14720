#pragma once

#include "replay/buffers/output_folder.hpp"

namespace ptxstep {

/// The files that are the same in every reproducer: its host code, Makefile and README.
void write_fixed_reproducer_files(OutputFolder& folder);

}  // namespace ptxstep
