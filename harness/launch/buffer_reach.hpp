#pragma once

#include <set>
#include <vector>

#include "harness/model/outcome.hpp"
#include "harness/spec/spec.hpp"

namespace ptxstep {

/// Which of a spec's buffers a launch can reach. Giving every launch every buffer would cost the
/// product of their numbers.
class BufferReach {
 public:
  /// Whether the spec is so large that this matters.
  static bool is_needed_for(const Spec& spec);

  /// `buffers` are the spec's, with their addresses.
  BufferReach(const Spec& spec, const std::vector<Buffer>& buffers);

  /// The places of the launch's own buffers, and of those that memory has ever pointed to. Until
  /// a launch has run, also of those that no launch names, so that the snapshot has them all.
  std::set<std::size_t> places_for(const LaunchSpec& launch) const;

  /// Looks for pointers in what a launch wrote.
  void follow(const Launch& launch, const Outcome& outcome);

 private:
  void add_targets_in(ByteSpan bytes, std::set<std::size_t>& places) const;
  void share_targets_in(const Blob& contents, const Blob& before);
  std::set<std::size_t> named_by(const LaunchSpec& launch) const;

  AddressMap addresses_;
  std::vector<std::vector<std::size_t>> index_buffers_;  ///< Of each buffer's view.
  std::set<std::size_t> pointed_to_;
  std::set<std::size_t> unnamed_;
};

}  // namespace ptxstep
