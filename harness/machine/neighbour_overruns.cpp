#include "harness/machine/neighbour_overruns.hpp"

#include <set>

#include "harness/launch/pointer_types.hpp"
#include "harness/machine/patch_runs.hpp"
#include "harness/machine/site_findings.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

/// Buffers that are further apart than this are not neighbours.
constexpr std::uint64_t neighbourhood = 32 * mib;
constexpr std::uint64_t first_spread_address = 0x5000'0000'0000;
constexpr std::uint64_t kept_alignment = 2 * mib;
/// Each is confirmed by a run of its own.
constexpr std::size_t max_suspects = 4;

class SpreadLaunch {
 public:
  explicit SpreadLaunch(const Launch& original) : original_(original), launch_(original) {
    for (const ParameterPointer& pointer : parameter_pointers(original)) {
      const Buffer& buffer = original.buffers[pointer.target.buffer];
      if (!buffer.is_variable() && !is_margin(buffer) && buffer.size() != 0) {
        moved_.insert(pointer.target.buffer);
      }
    }
    NewAddresses addresses(original.buffers.size());
    std::uint64_t next = first_spread_address;
    for (const std::size_t number : moved_) {
      Buffer& buffer = launch_.buffers[number];
      buffer.address = {next + buffer.address.value % kept_alignment};
      addresses[number] = buffer.address;
      next = align_up(buffer.address.value + buffer.size(), kept_alignment) + 4 * neighbourhood;
    }
    rebase_pointers(launch_.parameter_bytes, AddressMap(original.buffers), addresses);
  }

  const Launch& launch() const { return launch_; }

  bool has_neighbours() const {
    return std::ranges::any_of(moved_, [&](std::size_t low) {
      return std::ranges::any_of(moved_, [&](std::size_t high) {
        return original_.buffers[high].address - end_of(low) < neighbourhood;
      });
    });
  }

  struct Overrun {
    std::size_t meant = 0;
    std::size_t hit = 0;
    DeviceAddress address;  ///< In the original launch.
  };

  /// What an access outside the moved buffers would be in the original launch.
  std::optional<Overrun> overrun_at(DeviceAddress address) const {
    const auto meant = AddressMap(launch_.buffers).nearest(address);
    if (!meant || !moved_.contains(*meant)) {
      return std::nullopt;
    }
    const DeviceAddress start = original_.buffers[*meant].address;
    const DeviceAddress landing = start + (address - launch_.buffers[*meant].address);
    const auto hit = std::ranges::find_if(moved_, [&](std::size_t number) {
      return original_.buffers[number].address <= landing && landing < end_of(number);
    });
    // A pointer to a buffer's start may be meant as the end of the one before it.
    if (hit == moved_.end() || *hit == *meant || end_of(*hit) == start) {
      return std::nullopt;
    }
    return Overrun{*meant, *hit, landing};
  }

 private:
  DeviceAddress end_of(std::size_t number) const {
    return original_.buffers[number].address + original_.buffers[number].size();
  }

  const Launch& original_;
  Launch launch_;
  std::set<std::size_t> moved_;
};

}  // namespace

std::vector<Finding> find_overruns_into_neighbours(const Launch& launch, PatchedKernel& patched) {
  const SpreadLaunch spread(launch);
  if (!spread.has_neighbours()) {
    return {};
  }
  std::vector<Finding> findings;
  std::set<std::size_t> suspects;
  for (const patch::Site& site : PatchRuns(spread.launch(), patched).find_accesses()) {
    const auto overrun =
        site.offence == patch::Offence::Outside && site.space == patch::Space::Global
            ? spread.overrun_at({site.address})
            : std::nullopt;
    if (!overrun || suspects.size() == max_suspects || !suspects.insert(overrun->meant).second) {
      continue;
    }
    // Moving may itself mislead a kernel, so the launch as it was must make the access too.
    PatchRuns runs(launch, patched);
    const auto is_same = [&](const patch::Site& other) {
      return other.offence == patch::Offence::Watched && other.pc == site.pc;
    };
    if (std::ranges::any_of(runs.find_accesses(overrun->address.value), is_same)) {
      patch::Site original = site;
      original.address = overrun->address.value;
      findings.push_back(
          describe_overrun(launch, runs.logged_launch(), original, overrun->meant, overrun->hit));
    }
  }
  return findings;
}

}  // namespace ptxstep
