#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/finding.hpp"
#include "base/footprint.hpp"
#include "snapshot/model/check_coverage.hpp"
#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// The traces of consecutive threads. Each thread's records end with an all-zero record.
struct TracedThreads {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  Blob records;
};

/// What `replay --trace` keeps, so that `step` needs no GPU.
struct StoredTrace {
  Blob hashes;  ///< A hash of each thread's stores.
  std::vector<TracedThreads> threads;
  /// Code that has no PTX has these instead: what some blocks stored, and those blocks' numbers.
  std::optional<Blob> stores;
  std::vector<ByteRange> blocks_with_stores;
  bool is_light = false;
  bool is_repeatable = true;
  std::string problem;                         ///< Why no trace could be stored.
  std::optional<double> hashing_milliseconds;  ///< Not saved in snapshots.
};

/// What a launch did.
struct Outcome {
  /// Set if the launch faulted or hung. Its memory is then lost, and `changed` is empty.
  std::optional<Finding> fault;
  /// The new contents of the buffers that changed, keyed by their index in the launch.
  std::map<std::size_t, Blob> changed;
  /// What was found wrong with a launch that still ran to its end.
  std::vector<Finding> findings;
  std::string printed;  ///< The kernel's printf output. A snapshot holds only its start.
  /// From a snapshot: the digest of all the lines that were printed.
  std::optional<Digest> printed_digest;
  std::vector<std::string> notes;  ///< What a reader should know before trusting the result.
  std::optional<double> milliseconds;
  std::optional<StoredTrace> trace;

  // The members below are not saved in snapshots.
  enum class Extent : std::uint8_t { Whole, SomeBlocks, SomeBlocksThatCommunicate };
  Extent extent = Extent::Whole;
  bool is_printed_known = true;  ///< False in a capture, where the program gets the output.
  std::optional<std::uint64_t> thread_instructions;
  std::vector<std::string> caveats;  ///< What the run left unchecked.
  std::vector<Finding> tolerated;    ///< The idioms that only a strict check makes findings.
  /// What the launch left of malloc's heap, if the CPU ran it.
  std::optional<std::vector<Buffer>> heap;
  std::optional<CheckCoverage> checks;  ///< Set if a GPU checked it.
  std::vector<Footprint> footprints;    ///< From the checkers.
  /// Also from the checkers: for each buffer, the offsets still unwritten when the launch began.
  std::vector<std::vector<ByteRange>> unwritten_before;
  bool ran_cut_blocks = false;  ///< The device could not skip the blocks that the cut removes.
  /// What the CPU ran whose results may differ on a GPU, such as "ex2.approx.f32" or "%clock".
  std::vector<std::string> approximate_instructions;
  bool depends_on_atomics = false;  ///< The CPU saw that the order of atomics could matter.
  Blob log;

  /// Whether `findings` already has the fault. The checkers list it there, in order with the rest.
  bool lists_fault() const {
    return fault && !findings.empty() &&
           std::ranges::count(findings, fault->message, &Finding::message) != 0;
  }

  const Blob& contents_after(const Launch& launch, std::size_t buffer) const {
    const auto found = changed.find(buffer);
    return found == changed.end() ? launch.buffers[buffer].contents : found->second;
  }

  /// Records the buffer's final contents, if they differ from its initial contents.
  void set_contents(const Launch& launch, std::size_t buffer, Blob contents) {
    if (contents != launch.buffers[buffer].contents) {
      changed[buffer] = std::move(contents);
    }
  }
};

constexpr std::size_t max_saved_printed_bytes = mib;

/// Takes the folder that the compiler was told of out of the findings' files.
void use_the_users_file_names(Outcome& outcome);

/// Returns a digest that does not depend on the order of the lines.
Digest digest_of_lines(std::string_view text);

/// Adds to a finding the buffer and index that its address lies in or near. `access_bytes` is used
/// as the element size of a buffer with no declared type.
void locate_in_buffers(Finding& finding, const Launch& launch, std::uint32_t access_bytes);

}  // namespace ptxstep
