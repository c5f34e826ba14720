#pragma once

#include <span>

#include "check/machine/assets/patch_format.hpp"
#include "check/machine/loaded_code.hpp"
#include "check/machine/unwritten_shared.hpp"

namespace ptxstep::ptx {

struct LoggedBuffer {
  std::string name;
  std::uint64_t size = 0;
  DeclaredBuffer declared;
};

/// What is known of a launch whose patches have written a log.
struct LoggedLaunch {
  const LoadedCode& code;
  Dim3 grid;
  Dim3 block;
  bool has_clusters = false;
  ByteRange shared;
  std::vector<LoggedBuffer> buffers;  ///< In the order of their addresses.
};

struct LogVerdict {
  std::vector<Finding> findings;  ///< Races and misused barriers, in causal order.
  std::vector<UnwrittenRead> unwritten_reads;
  /// Accesses just before the block's shared memory, which the GPU lets pass. Each pc has one.
  std::vector<patch::Site> underruns;
};

/// Turns the log into events, and gives them to the checkers that need no values. Throws InputError
/// if it is damaged, as a wild store may leave it.
LogVerdict check_log(const LoggedLaunch& launch, std::span<const std::uint32_t> log);

}  // namespace ptxstep::ptx
