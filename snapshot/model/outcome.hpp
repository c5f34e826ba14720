#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/finding.hpp"
#include "base/footprint.hpp"
#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// The steps of some neighbouring threads: each one's records, and then one of zeros.
struct TracedThreads {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  Blob records;
};

/// What `replay --trace` keeps, so that `step` needs no GPU.
struct StoredTrace {
  Blob hashes;  ///< Of each thread's stores.
  std::vector<TracedThreads> threads;
  bool is_light = false;
  bool is_repeatable = true;
  std::string problem;                         ///< Why there is nothing else.
  std::optional<double> hashing_milliseconds;  ///< It is not saved.
};

/// What a launch did.
struct Outcome {
  /// Set if the launch faulted or hung. Its memory is then lost, and `changed` is empty.
  std::optional<Finding> fault;
  /// The new contents of the buffers that changed, by their place in the launch.
  std::map<std::size_t, Blob> changed;
  /// What was found wrong with a launch that still ran to its end.
  std::vector<Finding> findings;
  std::string printed;  ///< By the kernel's printf. A snapshot holds only its start.
  /// From a snapshot: the digest of all the lines that were printed.
  std::optional<Digest> printed_digest;
  std::vector<std::string> notes;  ///< What a reader should know before trusting the result.
  std::optional<double> milliseconds;
  std::optional<StoredTrace> trace;

  // These are not saved.
  enum class Extent : std::uint8_t { Whole, SomeBlocks, SomeBlocksThatCommunicate };
  Extent extent = Extent::Whole;
  bool is_printed_known = true;  ///< A captured kernel prints to its program instead.
  std::optional<std::uint64_t> thread_instructions;
  std::vector<std::string> caveats;   ///< What the run left unchecked.
  std::vector<Footprint> footprints;  ///< From the checkers.
  /// From them too: for each buffer, the offsets that nothing had written when the launch began.
  std::vector<std::vector<ByteRange>> unwritten_before;
  bool ran_cut_blocks = false;  ///< The device could not leave out those that a cut does.
  /// What the CPU ran that a GPU may do otherwise, such as "ex2.approx.f32" or "%clock".
  std::vector<std::string> approximate_instructions;
  bool depends_on_atomics = false;  ///< The CPU saw that their order could matter.
  Blob log;

  /// The checkers list the fault among their findings, in its place.
  bool lists_fault() const {
    return fault && !findings.empty() &&
           std::ranges::count(findings, fault->message, &Finding::message) != 0;
  }

  const Blob& contents_after(const Launch& launch, std::size_t buffer) const {
    const auto found = changed.find(buffer);
    return found == changed.end() ? launch.buffers[buffer].contents : found->second;
  }

  /// Notes the buffer's final contents, if they are not those it began with.
  void set_contents(const Launch& launch, std::size_t buffer, Blob contents) {
    if (contents != launch.buffers[buffer].contents) {
      changed[buffer] = std::move(contents);
    }
  }
};

constexpr std::size_t max_saved_printed_bytes = mib;

/// The same for two texts that have the same lines in any order.
Digest digest_of_lines(std::string_view text);

/// Names the buffer that a finding's address lies in or near, and says where in its message.
/// `access_bytes` stands in for the element size of a buffer with no declared type.
void locate_in_buffers(Finding& finding, const Launch& launch, std::uint32_t access_bytes);

}  // namespace ptxstep
