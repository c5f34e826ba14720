#pragma once

// Constants that the NVRTC watcher shares with the rest of capture. The watcher cannot link to any
// other part of ptxstep.

#include <string_view>

namespace ptxstep {

/// The environment variable that gives the captured program the path of the control folder.
constexpr const char* control_folder_variable = "PTXSTEP_CAPTURE";

/// The name prefix of the file in which a guest says why it could not reach the supervisor.
constexpr std::string_view lost_guest_stem = "lost-";

constexpr std::string_view cupti_detached =
    "CUPTI was detached, as cuptiFinalize does when a profiler ends";

/// The name prefix of the file that records a successful compilation.
constexpr std::string_view finished_compilation_stem = "compiled-";

/// That file is a series of fields: a kind and a length, as 64-bit numbers, then the bytes. The
/// first source file in it is the main one, and the rest are headers.
enum class CompilationField { FileName, FileText, Instantiation, Option, Ptx, Cubin };

}  // namespace ptxstep
