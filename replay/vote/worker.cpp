#include "replay/vote/worker.hpp"

#include <chrono>

#include "base/text.hpp"
#include "harness/gpu/driver.hpp"
#include "harness/open_device.hpp"
#include "replay/vote/ballot_records.hpp"
#include "replay/vote/casting.hpp"
#include "replay/vote/launcher.hpp"
#include "replay/vote/tally.hpp"

namespace ptxstep::vote {
namespace {

struct OwnDevice {
  std::string option;  ///< As --device names it.
  Voter voter;
};

class Task {
 public:
  Task(const Snapshot& snapshot, const VoteOptions& options)
      : snapshot_(snapshot),
        options_(options),
        gpu_(chosen_gpu(options.device.name)),
        place_(place_of_this_task(options.host, gpu_.value_or(0))),
        folder_(options.folder.value(), election_of(snapshot, options.launches)),
        record_{.host = place_.host,
                .seat = place_.seat,
                .serial = random_serial(),
                .job_tasks = std::max(place_.job_tasks, options.expected_voters),
                .job_hosts = place_.job_hosts,
                .host_gpus = gpu_ || options.device.name == "cpu" ? 0 : place_.host_gpus} {}

  std::vector<std::string> run() {
    // A broken driver may never answer, so the task is on record before it asks.
    folder_.write(record_);
    std::vector<std::string> lines;
    try {
      const std::vector<OwnDevice> devices = own_devices();
      for (const OwnDevice& device : devices) {
        register_voter(device.voter);
        record_.ballots.push_back(folder_.file_of(device.voter).filename());
      }
      folder_.write(record_);
      for (const OwnDevice& device : devices) {
        lines.push_back(fmt::format("{}: {}", device.voter.name, test(device)));
      }
    } catch (const NoGpuError& error) {
      record_.problem = fmt::format("{}; --device cpu votes on the CPU", error.what());
    } catch (const DriverError& error) {
      record_.problem = error.what();
    }
    if (!record_.problem.empty()) {
      lines.push_back(fmt::format("{}: not tested: {}", place_.host, record_.problem));
    }
    record_.is_done = true;
    folder_.write(record_);
    return lines;
  }

 private:
  /// Tasks that see the same GPUs each start at another, and go on to any that are left.
  std::vector<OwnDevice> own_devices() const {
    if (options_.device.name == "cpu") {
      const std::string number = place_.has_neighbours ? std::to_string(place_.local_rank) : "";
      return {{"cpu", {fmt::format("{}:cpu{}", place_.host, number), place_.host}}};
    }
    const std::vector<GpuIdentity> gpus = identify_gpus();
    if (gpu_ >= gpus.size()) {
      throw NoGpuError("there is no {}: this machine has {}", options_.device.name,
                       counted(gpus.size(), "GPU"));
    }
    std::vector<OwnDevice> devices;
    for (std::size_t step = 0; step < (gpu_ ? 1 : gpus.size()); ++step) {
      const std::size_t ordinal = gpu_.value_or((place_.local_rank + step) % gpus.size());
      constexpr std::size_t short_uuid = std::string_view("GPU-01234567").size();
      const GpuIdentity& gpu = gpus[ordinal];
      devices.push_back({fmt::format("gpu:{}", ordinal),
                         {place_.host + ":" + gpu.uuid.substr(0, short_uuid), place_.host, gpu}});
    }
    return devices;
  }

  Ballot blank_ballot(const Voter& voter) const {
    return {.voter = voter, .inputs = folder_.election().inputs, .serial = random_serial()};
  }

  /// If the task dies, the tally still knows of every GPU that it had.
  void register_voter(const Voter& voter) const {
    if (const auto claim = folder_.claim(voter); claim && !fs::exists(folder_.file_of(voter))) {
      folder_.write(blank_ballot(voter));
    }
  }

  /// A ballot that cannot be continued is set aside, and never removed.
  Ballot start_again(const Voter& voter) const {
    const fs::path file = folder_.file_of(voter);
    std::error_code error;
    fs::rename(file, fmt::format("{}.{}.old", file.string(), id_text(random_serial())), error);
    return blank_ballot(voter);
  }

  Ballot ballot_so_far(const Voter& voter) const {
    try {
      Ballot ballot = read_ballot(folder_.file_of(voter));
      return ballot.inputs == folder_.election().inputs ? ballot : start_again(voter);
    } catch (const InputError&) {
      return start_again(voter);
    }
  }

  std::string test(const OwnDevice& own) {
    const std::optional<File> claim = folder_.claim(own.voter);
    if (!claim) {
      return "another task is testing it";
    }
    Ballot ballot = ballot_so_far(own.voter);
    const bool was_cast = ballot.is_complete() && ballot.repeat >= options_.repeat;
    const std::uint64_t done_before = record_.launches_done;
    const Heartbeat heartbeat = [&](std::uint64_t launches) { beat(done_before + launches); };
    if (!was_cast || !places_to_trace(ballot, folder_).empty()) {
      cast(ballot, own, heartbeat);
    }
    record_.launches_done = done_before + folder_.election().launches.size();
    if (!ballot.is_complete()) {
      return "not tested: " + ballot.problem;
    }
    record_.ballot_seconds = std::max(record_.ballot_seconds, ballot.seconds);
    return was_cast ? "it had voted already" : "it has voted";
  }

  void note_problem(Ballot& ballot, std::string problem) const {
    ballot.problem = std::move(problem);
    folder_.write(ballot);
  }

  /// Such a ballot holds no evidence against its voter.
  bool is_as_recorded(const Ballot& ballot) const {
    return std::ranges::all_of(ballot.results, [&](const ResultCount& count) {
      return folder_.election().launches.at(count.place).recorded == count.result;
    });
  }

  void cast(Ballot& ballot, const OwnDevice& own, const Heartbeat& heartbeat) const {
    DeviceOptions chosen = options_.device;
    chosen.name = own.option;
    std::unique_ptr<Device> device;
    try {
      device = open_device(chosen);
    } catch (const Error& error) {
      note_problem(ballot, fmt::format("it could not be opened: {}", error.what()));
      return;
    }
    const DeviceInfo info = as_imitating(device->info(), snapshot_.origin().device);
    if (!ballot.results.empty() &&
        model_and_driver(info) != model_and_driver(ballot.voter.device)) {
      if (!is_as_recorded(ballot)) {
        note_problem(ballot, "its driver has changed since it began to vote; use a new folder");
        return;
      }
      ballot = start_again(own.voter);
    }
    ballot.voter.device = info;
    cast_ballot(ballot, snapshot_, *device, folder_, options_, heartbeat);
  }

  void beat(std::uint64_t launches_done) {
    constexpr double usual_seconds = 2;
    const std::chrono::duration<double> interval(
        std::min(usual_seconds, options_.patience_seconds.value_or(HUGE_VAL) / 8));
    if (const auto now = std::chrono::steady_clock::now(); now - last_beat_ >= interval) {
      last_beat_ = now;
      ++record_.heartbeats;
      record_.launches_done = launches_done;
      folder_.write(record_);
    }
  }

  const Snapshot& snapshot_;
  const VoteOptions& options_;
  std::optional<std::uint64_t> gpu_;
  TaskPlace place_;
  BallotFolder folder_;
  TaskRecord record_;
  std::chrono::steady_clock::time_point last_beat_ = std::chrono::steady_clock::now();
};

}  // namespace

std::optional<std::uint64_t> chosen_gpu(const std::string& device) {
  if (is_among(device, {"all", "auto", "cpu"})) {
    return std::nullopt;
  }
  if (device == "gpu") {
    return 0;
  }
  const auto ordinal = device.starts_with("gpu:") ? parse_unsigned(device.substr(4)) : std::nullopt;
  if (!ordinal) {
    throw InputError("--device {}: expected all, auto, cpu, gpu or gpu:N", device);
  }
  return ordinal;
}

std::vector<std::string> work_as_task(const fs::path& snapshot, const VoteOptions& options) {
  return Task(Snapshot(snapshot), options).run();
}

}  // namespace ptxstep::vote
