#pragma once

#include <optional>
#include <set>

#include "check/core/finding_log.hpp"
#include "check/races/shadow_access.hpp"

namespace ptxstep::ptx {

/// Groups the races that have one cause: those of one unguarded access, and those that one barrier
/// or one fence would fix.
class RaceGroups {
 public:
  /// The range of places (KernelCode::place_number) where a barrier would fix a race.
  struct Gap {
    std::uint64_t after = 0;
    std::uint64_t before = 0;
    bool writes_first = false;
    bool spans_blocks = false;
  };
  /// The block and agent of each access, and the poll by which the later one waited.
  using Handover = std::tuple<std::uint32_t, std::uint16_t, std::uint32_t, std::uint16_t, Pc>;
  struct Group {
    Pc pc = 0;  ///< `pc` and `buffer` are the group's key in the log.
    std::string buffer;
    std::set<std::string> buffers;
    std::set<std::pair<std::string, std::uint64_t>> places;
    std::optional<Gap> gap;
    std::optional<Handover> handover;
    FindingLog::Entry* entry = nullptr;
  };

  explicit RaceGroups(const KernelCode& code) : code_(code) {}

  /// `poll` is the last poll by the later access's warp, or `no_pc`.
  Group& group_of(const ShadowAccess& earlier, const ShadowAccess& later, const std::string& buffer,
                  Pc poll);

 private:
  std::optional<Gap> gap_between(const ShadowAccess& a, const ShadowAccess& b) const;

  const KernelCode& code_;
  std::vector<Group> groups_;
  std::map<std::tuple<std::uint32_t, std::uint32_t, std::string>, std::size_t> by_pcs_;
};

}  // namespace ptxstep::ptx
