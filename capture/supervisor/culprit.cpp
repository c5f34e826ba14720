#include "capture/supervisor/culprit.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "harness/machine/machine_check.hpp"

namespace ptxstep {
namespace {

/// Each launch that faults costs a new process, and a longer list would not help the user.
constexpr std::size_t max_faulting_in_a_batch = 4;

using Contents = std::map<AddressRange, Blob>;

bool has_buffer_among(const Launch& launch, const std::set<DeviceAddress>& addresses) {
  return std::ranges::any_of(
      launch.buffers, [&](const Buffer& buffer) { return addresses.contains(buffer.address); });
}

/// Returns the launch with its buffers from `contents`, or else from the start of the batch.
Candidate accuse(const std::vector<SavedBatch>& batches, std::size_t number, std::size_t place,
                 const Contents& contents = {}) {
  const SavedBatch& batch = batches[number];
  Candidate candidate{number, place, batch.launches[place].launch};
  for (Buffer& buffer : candidate.launch.buffers) {
    const auto given = contents.find(range_of(buffer));
    if (given != contents.end()) {
      buffer.contents = given->second;
    }
    const bool is_late = batch.read_after_fault.contains(buffer.address) ||
                         (&contents == &batch.after_fault && given != contents.end());
    if (is_late && buffer.bounds != Bounds::Margin) {
      candidate.late.push_back(buffer.name);
    }
  }
  return candidate;
}

/// Reruns the launches of one batch.
class Trial {
 public:
  Trial(const std::vector<SavedBatch>& batches, std::size_t number, FindingKind kind,
        Device& device)
      : batches_(batches), number_(number), batch_(batches[number]), kind_(kind), device_(device) {}

  /// Returns the launches that fail as the program did and cannot be ruled out.
  std::vector<Candidate> run() {
    std::optional<Candidate> first = run_in_order();
    if (batch_.launches.size() == 1 || (first && is_exact_up_to(first->place))) {
      return first ? std::vector{std::move(*first)} : std::vector<Candidate>();
    }
    // The memory may be from after the batch's start, so running in order proves little. But the
    // launch that faulted left its inputs in memory, and should fail on them when run alone.
    std::vector<Candidate> faulting;
    if (first && (first->place == 0 || has_buffer_among(first->launch, batch_.scratch))) {
      faulting.push_back(*first);
    } else if (std::optional<Candidate> alone = first ? run_alone_again(*first) : std::nullopt) {
      faulting.push_back(std::move(*alone));
    }
    // If `first` was confirmed, skip the launches before it, which have just run without a fault on
    // regenerated inputs.
    const std::size_t start = faulting.empty() ? 0 : first->place + 1;
    for (std::size_t place = start;
         place < batch_.launches.size() && faulting.size() < max_faulting_in_a_batch; ++place) {
      const bool is_same_kernel = std::ranges::any_of(faulting, [&](const Candidate& each) {
        return each.launch.kernel == batch_.launches[place].launch.kernel;
      });
      if (std::optional<Candidate> alone = is_same_kernel ? std::nullopt : run_alone(place)) {
        faulting.push_back(std::move(*alone));
      }
    }
    for (Candidate& candidate : faulting) {
      candidate.is_doubtful = start == 0;
    }
    if (first && faulting.empty()) {
      first->is_doubtful = true;
      faulting.push_back(std::move(*first));
    }
    return faulting;
  }

  const std::optional<FindingKind>& other_kind() const { return other_kind_; }

 private:
  bool is_exact_up_to(std::size_t last) const {
    return batch_.is_replayable &&
           std::ranges::none_of(std::span(batch_.launches).first(last + 1), [&](const auto& each) {
             return has_buffer_among(each.launch, batch_.read_after_fault) ||
                    !each.launch.gaps.empty();
           });
  }

  Outcome run_launch(Candidate& candidate) {
    Launch runnable = candidate.launch;
    std::vector<std::string> notes;
    runnable.code = device_.adapt(runnable.code, notes);
    Outcome outcome = device_.run(runnable);
    if (outcome.fault && outcome.fault->kind == kind_) {
      candidate.fault = outcome.fault;
    } else if (outcome.fault) {
      other_kind_ = outcome.fault->kind;
    }
    return outcome;
  }

  std::optional<Candidate> run_in_order() {
    Contents changed;
    for (std::size_t place = 0; place < batch_.launches.size(); ++place) {
      Candidate candidate = accuse(batches_, number_, place, changed);
      candidate.follows_replayed_launches = place != 0;
      if (!candidate.launch.code) {
        return std::nullopt;
      }
      const Outcome outcome = run_launch(candidate);
      if (outcome.fault) {
        return candidate.fault ? std::optional(std::move(candidate)) : std::nullopt;
      }
      for (const auto& [buffer, contents] : outcome.changed) {
        changed[range_of(candidate.launch.buffers[buffer])] = contents;
      }
    }
    return std::nullopt;
  }

  /// Variables cannot be read after a fault, so they keep their values from the in-order run.
  std::optional<Candidate> run_alone_again(const Candidate& in_order) {
    Candidate candidate = accuse(batches_, number_, in_order.place, batch_.after_fault);
    for (std::size_t i = 0; i < candidate.launch.buffers.size(); ++i) {
      if (candidate.launch.buffers[i].is_variable()) {
        candidate.launch.buffers[i] = in_order.launch.buffers[i];
      }
    }
    return if_it_goes_wrong(std::move(candidate));
  }

  std::optional<Candidate> run_alone(std::size_t place) {
    return if_it_goes_wrong(accuse(batches_, number_, place, batch_.after_fault));
  }

  std::optional<Candidate> if_it_goes_wrong(Candidate candidate) {
    if (candidate.launch.code && !has_buffer_among(candidate.launch, batch_.scratch)) {
      run_launch(candidate);
    }
    return candidate.fault ? std::optional(std::move(candidate)) : std::nullopt;
  }

  const std::vector<SavedBatch>& batches_;
  std::size_t number_;
  const SavedBatch& batch_;
  FindingKind kind_;
  Device& device_;
  std::optional<FindingKind> other_kind_;
};

}  // namespace

std::vector<AddressRange> ranges_of(const std::vector<RecordedLaunch>& launches) {
  std::set<AddressRange> ranges;
  for (const RecordedLaunch& each : launches) {
    for (const Buffer& buffer : each.launch.buffers) {
      if (!buffer.is_variable()) {
        ranges.insert(range_of(buffer));
      }
    }
  }
  return {ranges.begin(), ranges.end()};
}

Culprit untried_culprit(const std::vector<SavedBatch>& batches, std::string doubt) {
  Culprit culprit{.doubt = std::move(doubt)};
  for (std::size_t number = 0; number < batches.size(); ++number) {
    for (std::size_t place = 0; place < batches[number].launches.size(); ++place) {
      culprit.candidates.push_back(accuse(batches, number, place));
    }
  }
  // The marks show that a lone launch was running, and that no other launch was.
  culprit.is_blamed = culprit.candidates.size() == 1 && !batches.front().is_followed_by_transfer;
  return culprit;
}

namespace {

void explain_fault_of(Candidate& culprit, const std::vector<SavedBatch>& batches,
                      const std::function<std::unique_ptr<Device>(const SavedBatch&)>& open) {
  if (!culprit.fault || !can_be_located(*culprit.fault)) {
    return;
  }
  Outcome outcome{.fault = culprit.fault};
  try {
    const std::unique_ptr<Device> device = open(batches.at(culprit.batch));
    Launch runnable = culprit.launch;
    std::vector<std::string> notes;
    runnable.code = device->adapt(runnable.code, notes);
    device->explain_fault(runnable, outcome);
  } catch (const Error& error) {
    outcome.caveats.push_back(
        fmt::format("the instruction that faulted is not known: {}", error.what()));
  }
  culprit.fault = outcome.fault;
  for (const std::string& caveat : outcome.caveats) {
    culprit.fault->message += "; " + caveat;
  }
}

}  // namespace

Culprit find_culprit(const std::vector<SavedBatch>& batches, const Finding& fault,
                     const std::function<std::unique_ptr<Device>(const SavedBatch&)>& open) {
  std::vector<Candidate> faulting;
  std::optional<FindingKind> other_kind;
  std::size_t in_flight = 0;
  for (std::size_t number = 0; number < batches.size(); ++number) {
    const SavedBatch& batch = batches[number];
    in_flight += batch.launches.size();
    if (std::ranges::none_of(batch.launches,
                             [](const auto& each) { return each.launch.code != nullptr; })) {
      continue;
    }
    const std::unique_ptr<Device> device = open(batch);
    Trial trial(batches, number, fault.kind, *device);
    std::ranges::move(trial.run(), std::back_inserter(faulting));
    other_kind = trial.other_kind() ? trial.other_kind() : other_kind;
  }
  if (faulting.size() > 1) {
    return {std::move(faulting), false, "several of the launches fail when they are run again"};
  }
  if (faulting.size() == 1 && faulting.front().is_doubtful) {
    // This launch may not be the cause, so a second run must record all the launches in flight.
    Culprit all = untried_culprit(
        batches, "the launch that fails again may have had different inputs in the program");
    std::erase_if(all.candidates, [&](const Candidate& each) {
      return each.batch == faulting.front().batch && each.place == faulting.front().place;
    });
    all.candidates.insert(all.candidates.begin(), std::move(faulting.front()));
    return all;
  }
  if (faulting.size() == 1 && !faulting.front().launch.gaps.empty()) {
    const std::string lacks = join(faulting.front().launch.gaps, ", ");
    return {std::move(faulting), in_flight == 1 && !batches.front().is_followed_by_transfer,
            "it goes wrong again, but that may be because the snapshot lacks " + lacks};
  }
  if (faulting.size() == 1) {
    explain_fault_of(faulting.front(), batches, open);
    return {std::move(faulting), true};
  }
  return untried_culprit(
      batches, other_kind ? fmt::format("running again on the saved memory ends in another kind of "
                                        "fault ({})",
                                        to_string(*other_kind))
                          : "no launch fails when it is run again on the saved memory, so its "
                            "inputs may have been overwritten, or the cause may be a race");
}

}  // namespace ptxstep
