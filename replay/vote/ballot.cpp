#include "replay/vote/ballot.hpp"

#include <random>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "replay/diff/diff.hpp"
#include "snapshot/format/cut_record.hpp"
#include "snapshot/model/json.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep::vote {
namespace {

Digest digest_of_inputs(const Launch& launch) {
  DigestBuilder digest;
  digest.add(launch.kernel).add(dump_json(launch.shape)).add(launch.parameter_bytes);
  digest.add(to_string(launch.code->binary.digest())).add(to_string(launch.code->ptx.digest()));
  for (const Buffer& buffer : launch.buffers) {
    digest.add(to_string(buffer.address)).add(to_string(buffer.contents.digest()));
  }
  digest.add(dump_json(launch.textures));
  Json cut{{"gaps", launch.gaps}};
  add_cut_to_record(launch, cut);
  return digest.add(dump_json(cut)).finish();
}

ElectionLaunch election_launch(const RecordedLaunch& recorded, bool is_recording_whole) {
  const Launch& launch = recorded.launch;
  ElectionLaunch entry{.kernel = display_name(launch.kernel)};
  if (launch.op) {
    entry.site = launch.op->site;
  }
  const std::optional<Outcome>& outcome = recorded.outcome;
  if (!launch.gaps.empty()) {
    entry.problem = "the snapshot lacks " + join(launch.gaps, ", ");
  } else if (outcome && outcome->fault && outcome->fault->kind == FindingKind::Hang) {
    entry.problem = "it hung when it was recorded";
  } else if (outcome && is_recording_whole && !launch.cut && !outcome->lists_fault()) {
    // The checkers stop a launch at accesses that a plain run lets pass.
    entry.recorded = result_id(*outcome);
  }
  return entry;
}

bool has_partial_results(const Snapshot& snapshot) {
  return std::ranges::count(snapshot.notes(), some_blocks_note) != 0;
}

}  // namespace

ResultId result_id(const Outcome& outcome) {
  DigestBuilder digest;
  digest.add(outcome.fault ? to_string(outcome.fault->kind) : "memory");
  for (const auto& [buffer, contents] : outcome.changed) {
    digest.add(std::to_string(buffer)).add(to_string(contents.digest()));
  }
  return digest.finish().low;
}

void refuse_partial_results(const Snapshot& snapshot) {
  if (has_partial_results(snapshot)) {
    throw InputError("{}: it cannot vote, since {}", snapshot.name(), some_blocks_note);
  }
}

Election election_of(const Snapshot& snapshot, LaunchRange range) {
  if (snapshot.size() == 0) {
    throw InputError("{}: it holds no launches to replay{}", snapshot.name(),
                     snapshot.fingerprint_batches() == 0
                         ? ""
                         : ", only fingerprints; to vote on those, give each rank's snapshot");
  }
  Report caveats;
  add_snapshot_caveats(caveats, snapshot, range);
  Election election{.snapshot = fs::absolute(snapshot.folder()),
                    .recorded_on = snapshot.origin().device,
                    .recorded_at = snapshot.origin().created,
                    .first_launch = checked_range(snapshot, range).first,
                    .problems = caveats.problems,
                    .notes = caveats.notes};
  const std::uint64_t end = range.end_within(snapshot.size());
  const bool is_whole = !has_partial_results(snapshot);
  Progress progress("reading", end - election.first_launch, "launches");
  DigestBuilder inputs;
  inputs.add(std::to_string(election.first_launch));
  bool prints = false;
  for (std::uint64_t number = election.first_launch; number < end; ++number, progress.advance()) {
    const RecordedLaunch recorded = snapshot.at(number);
    inputs.add(to_string(digest_of_inputs(recorded.launch)));
    election.launches.push_back(election_launch(recorded, is_whole));
    prints = prints || (recorded.outcome && !recorded.outcome->printed.empty());
  }
  if (prints) {
    election.notes.emplace_back("devices vote on memory, and not on what the kernels print");
  }
  election.inputs = inputs.finish();
  return election;
}

void Ballot::add(const ResultCount& count) {
  const auto key = [](const ResultCount& each) { return std::pair(each.place, each.result); };
  const auto at = std::ranges::lower_bound(results, key(count), {}, key);
  if (at != results.end() && key(*at) == key(count)) {
    at->runs += count.runs;
  } else if (count.runs != 0) {
    results.insert(at, count);
  }
}

std::span<const ResultCount> Ballot::results_at(Place place) const {
  const auto found = std::ranges::equal_range(results, place, {}, &ResultCount::place);
  return {found.begin(), found.end()};
}

std::uint64_t random_serial() {
  std::random_device random;
  return std::uint64_t{random()} << 32U | random();
}

}  // namespace ptxstep::vote
