#pragma once

// What the NVRTC watcher shares with the rest of capture. It can link to nothing else of ptxstep's.

#include <string_view>

namespace ptxstep {

/// Names capture's control folder, in the captured program's environment.
constexpr const char* control_folder_variable = "PTXSTEP_CAPTURE";

/// Starts the name of the file of each compilation that succeeded.
constexpr std::string_view finished_compilation_stem = "compiled-";

/// Such a file is a series of fields: one of these and a length, as 64-bit numbers, then the bytes.
/// The first file is the main source, and the rest are headers.
enum class CompilationField { FileName, FileText, Instantiation, Option, Ptx, Cubin };

}  // namespace ptxstep
