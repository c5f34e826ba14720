#pragma once

#include "replay/result/report.hpp"
#include "replay/result/vote_result.hpp"
#include "replay/vote/options.hpp"

namespace ptxstep::vote {

/// A launch of a snapshot, whose outcome is some voter's result.
struct KeptResult {
  fs::path snapshot;
  std::uint64_t launch = 0;
  fs::path multiprocessors;  ///< A file that may say which SM each block ran on.
};

constexpr const char* other_side_label = "the others";
constexpr const char* odd_side_label = "the odd one";

struct ComparedResults {
  OddResult odd;
  LaunchReport launch;
};

/// Finds the elements and bits in which `odd` differs, and the instruction if it has a trace.
/// Throws Error if a snapshot cannot be read.
ComparedResults compare_results(const KeptResult& other, const KeptResult& odd,
                                const Tracing& tracing);

}  // namespace ptxstep::vote
