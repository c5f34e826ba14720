#pragma once

// Each target takes one input. It may throw InputError or UnsupportedError, and nothing else.

#include <string_view>

namespace ptxstep::fuzz {

/// A module's text, through the parser, the analyses, lowering and instrumentation.
void try_ptx(std::string_view input);
/// A fatbin or a cubin.
void try_image(std::string_view input);
/// CUDA C++, of which includes and kernels' declarations are read.
void try_source(std::string_view input);
/// A module, and then "BLOCKS THREADS SHARED_BYTES CLUSTER SEED" and the buffers' contents.
void try_executor(std::string_view input);

void try_spec(std::string_view input);
/// A value of --arg, and then one of --grid.
void try_flags(std::string_view input);
void try_npy(std::string_view input);
/// A table or a Matrix Market file, and then its element type.
void try_table(std::string_view input);
/// A view, and then its buffer, another to compare it with, and the buffers rowptr and colind.
void try_view(std::string_view input);

/// A journal with no checksums, and then blobs. In it, @N is blob N's root and #N its size.
void try_snapshot(std::string_view input);
/// The same, given to `step` with its stored traces.
void try_trace(std::string_view input);
/// A snapshot's manifest, journal, index and pack, as they are. In the first, #N is N's size.
void try_folder(std::string_view input);
/// A ZIP file.
void try_packed(std::string_view input);
/// Commands for the debugger, and then the number of the fixture that they are for.
void try_debugger(std::string_view input);

}  // namespace ptxstep::fuzz
