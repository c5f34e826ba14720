#pragma once

#include <iosfwd>
#include <string>

#include "replay/buffers/found_buffer.hpp"
#include "replay/views/print.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep {

struct ShowBufferOptions {
  LaunchRange launches;
  bool before = false;
  ViewChoices views;
  PrintFormat format = PrintFormat::Text;
  bool all = false;
  std::string matlab_variable;  ///< If empty, it is made from the buffer's name.
};

/// Throws InputError if the contents after the launch are wanted, and the launch left no outputs.
FoundBuffer find_buffer_to_show(const Snapshot& snapshot, const std::string& name,
                                const ShowBufferOptions& options);

/// Prints a buffer as it was after the last of those launches that has it, or before the first.
void show_buffer(std::ostream& out, const Snapshot& snapshot, const std::string& name,
                 const ShowBufferOptions& options);

}  // namespace ptxstep
