#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/enum_names.hpp"
#include "base/finding.hpp"
#include "harness/gpu/gpu_identity.hpp"
#include "snapshot/model/device_info.hpp"

namespace ptxstep {

enum class VoterVerdict : std::uint8_t {
  Agrees,
  Persistent,  ///< In some launch, every one of its runs differs from the majority.
  Transient,   ///< Some of its runs differ.
  Outvoted,    ///< It has one result for each launch, and one differs.
  Undecided,   ///< It differs from another voter, and the vote cannot say which is wrong.
  NotTested,
};

inline std::string_view to_string(VoterVerdict verdict) {
  constexpr EnumNames<VoterVerdict, 6> names{
      {"agrees", "persistent", "transient", "outvoted", "undecided", "not-tested"}};
  return names.name(verdict);
}

inline bool is_blamed(VoterVerdict verdict) {
  return verdict == VoterVerdict::Persistent || verdict == VoterVerdict::Transient ||
         verdict == VoterVerdict::Outvoted;
}

/// A device on some host, a snapshot, or a task that reached no device.
struct Voter {
  std::string name;
  std::string host;  ///< As the scheduler calls it. Empty for a snapshot.
  GpuIdentity gpu;
  DeviceInfo device;  ///< Its kind is empty until a device has been opened.
};

/// How one result of a launch differs from another.
struct OddResult {
  std::optional<Finding> difference;  ///< The first elements that differ, or a fault.
  /// Over all the elements of that array, the bits that are 1 and should be 0, and the reverse.
  std::uint64_t bits_set = 0;
  std::uint64_t bits_cleared = 0;
  std::optional<Finding> instruction;  ///< Where a trace shows the difference to start.
  std::optional<std::uint32_t> multiprocessor;
  std::string snapshot;
  std::string other_snapshot;  ///< Holds the result that it was compared with.
};

/// The first launch in which a voter differs.
struct Dissent {
  std::uint64_t launch = 0;
  std::string kernel;
  std::uint64_t runs = 0;
  std::uint64_t differing_runs = 0;
  OddResult result;
};

struct VoterReport {
  Voter voter;
  VoterVerdict verdict = VoterVerdict::NotTested;
  std::string reason;  ///< Empty if it agrees.
  std::uint64_t agreeing_launches = 0;
  std::uint64_t differing_launches = 0;
  std::optional<Dissent> dissent;
};

/// A launch that says nothing of any voter.
struct LeftOutLaunch {
  std::uint64_t launch = 0;
  std::string kernel;
  std::string reason;
};

/// What `vote` adds to a report.
struct VoteResult {
  std::vector<VoterReport> voters;
  /// The recording of the replayed snapshot, if it differs from the voters of its model.
  std::optional<VoterReport> recording;
  bool is_of_ranks = false;  ///< Then what is counted is outputs of operators, and not launches.
  std::uint64_t launches = 0;
  std::vector<LeftOutLaunch> left_out;
  std::string drain;   ///< The hosts of the voters that are blamed, as a Slurm host list.
  std::string folder;  ///< Where the ballots are, if they were kept.
};

}  // namespace ptxstep
