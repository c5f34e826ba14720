#include "replay/vote/roll.hpp"

#include "base/escape.hpp"
#include "base/progress.hpp"
#include "replay/vote/ballot_records.hpp"
#include "replay/vote/host_list.hpp"
#include "replay/vote/tally.hpp"

namespace ptxstep::vote {
namespace {

bool is_earlier_voter(const Ballot& a, const Ballot& b) {
  const Voter& x = a.voter;
  const Voter& y = b.voter;
  if (x.host != y.host) {
    return is_earlier_host(x.host, y.host);
  }
  return x.gpu.pci_bus != y.gpu.pci_bus ? x.gpu.pci_bus < y.gpu.pci_bus
                                        : is_earlier_host(x.name, y.name);
}

}  // namespace

Ballot Roll::read(const fs::path& file) const {
  std::string problem;
  try {
    Ballot ballot = read_ballot(file);
    if (ballot.inputs != election_.inputs) {
      problem = file.string() + ": the ballot is for another snapshot, or other launches of it";
    } else if (!ballot.results.empty() &&
               ballot.results.back().place >= election_.launches.size()) {
      problem = file.string() + ": the ballot has more launches than were voted on";
    } else {
      return ballot;
    }
  } catch (const Error& error) {
    problem = error.what();
  }
  return {.voter = {escape_line_breaks(file.filename().string())},
          .problem = escape_line_breaks(problem)};
}

void Roll::add(const BallotFolder& folder) {
  const std::vector<fs::path> files = folder.ballot_files();
  Progress progress("reading", files.size(), "ballots");
  std::vector<Ballot> found;
  found.reserve(files.size());
  for (const fs::path& file : files) {
    found.push_back(read(file));
    files_.insert(file.filename());
    progress.advance();
  }
  std::ranges::sort(found, is_earlier_voter);
  for (Ballot& ballot : found) {
    add(std::move(ballot));
  }
  for (const fs::path& file : folder.task_files()) {
    try {
      const TaskRecord task = read_task(file);
      if (TaskRecord& known = tasks_[task.seat]; known.ballots.empty()) {
        known = task;
      }
    } catch (const Error& error) {
      add_absent(escape_line_breaks(file.filename().string()), "",
                 escape_line_breaks(error.what()));
    }
  }
}

void Roll::add(Ballot ballot) {
  const Voter& voter = ballot.voter;
  if (!voter.host.empty()) {
    // A card keeps its UUID when it is moved, or when a container gives its host another name.
    const std::string identity = voter.gpu.uuid.empty() ? voter.name : voter.gpu.uuid;
    const std::string model = model_and_driver(voter.device);
    // A ballot whose device was never opened has no model, and goes with any other of its card.
    auto entry = places_.lower_bound({identity, ""});
    const auto is_same_card = [&] {
      return entry != places_.end() && entry->first.first == identity;
    };
    if (is_same_card() && voter.device.kind.empty()) {
      return;
    }
    if (is_same_card() && ballots_[entry->second].voter.device.kind.empty()) {
      const std::size_t place = places_.extract(entry).mapped();
      places_[{identity, model}] = place;
      merged_.emplace(place, ballot.serial);
      ballots_[place] = std::move(ballot);
      return;
    }
    bool is_new = false;
    std::tie(entry, is_new) = places_.try_emplace({identity, model}, ballots_.size());
    const bool is_copy = !merged_.emplace(entry->second, ballot.serial).second;
    if (!is_new) {
      Ballot& known = ballots_[entry->second];
      notes_.push_back(
          fmt::format("{} has more than one ballot, and counts once", known.voter.name));
      if (!is_copy) {
        merge(known, ballot);
      } else if (ballot.serial == known.serial && ballot.seconds > known.seconds) {
        known = std::move(ballot);
      }
      return;
    }
  }
  ballots_.push_back(std::move(ballot));
}

/// Every run is evidence, so a card that was wrong in either casting stays wrong.
void Roll::merge(Ballot& known, const Ballot& other) {
  if (!known.is_complete()) {
    known.problem = other.problem;
    known.repeat = other.repeat;
  }
  for (const ResultCount& count : other.results) {
    known.add(count);
  }
  known.may_vary.insert(other.may_vary.begin(), other.may_vary.end());
  known.faults.insert(other.faults.begin(), other.faults.end());
  // No later copy may replace what is now more than one casting.
  known.seconds = HUGE_VAL;
}

void Roll::add_absent(std::string name, std::string host, std::string problem) {
  ballots_.push_back({.voter = {std::move(name), std::move(host)}, .problem = std::move(problem)});
}

/// Returns how many hosts of the jobs left no trace at all.
std::size_t Roll::add_silent_hosts() {
  std::set<std::string> lists;
  std::set<std::string> heard;
  for (const auto& [seat, task] : tasks_) {
    lists.insert(task.job_hosts);
    heard.insert(task.host);
  }
  const std::size_t before = ballots_.size();
  for (const std::string& list : lists) {
    for (const std::string& host : hosts_in_list(list)) {
      if (heard.insert(host).second) {
        add_absent(host, host, "no task began on this node, or it cannot write to the folder");
      }
    }
  }
  return ballots_.size() - before;
}

/// A ballot that cannot be read goes by its file's name, which starts with that of its host.
void Roll::find_hosts_of_unread_ballots() {
  std::set<std::string> hosts;
  for (const auto& [seat, task] : tasks_) {
    hosts.insert(task.host);
  }
  for (Ballot& ballot : ballots_) {
    Voter& voter = ballot.voter;
    if (voter.host.empty() && !ballot.problem.empty()) {
      const std::string host = fs::path(voter.name).stem().stem();
      voter.host = hosts.contains(host) ? host : "";
    }
  }
}

/// Every GPU that a task saw has a ballot, and so does every GPU that the scheduler gave a host.
void Roll::add_missing_gpus() {
  std::map<std::string, std::set<std::string>> seen;
  std::map<std::string, std::uint64_t> given;
  for (const auto& [seat, task] : tasks_) {
    seen[task.host].insert(task.ballots.begin(), task.ballots.end());
    given[task.host] = std::max(given[task.host], task.ballots.empty() ? 0 : task.host_gpus);
  }
  for (const auto& [seat, task] : tasks_) {
    // A task that reached no device stands for a GPU already.
    given[task.host] -= task.ballots.empty() && given[task.host] != 0 ? 1 : 0;
  }
  for (const auto& [host, files] : seen) {
    for (const std::string& file : files) {
      if (!files_.contains(file)) {
        add_absent(escape_line_breaks(file), host, "its ballot is no longer in the folder");
      }
    }
    for (std::uint64_t gpu = files.size(); gpu < given[host]; ++gpu) {
      add_absent(fmt::format("{}:missing{}", host, gpu - files.size() + 1), host,
                 "the scheduler gave this node a GPU that its driver does not show");
    }
  }
}

void Roll::require_runs(std::uint64_t repeat) {
  for (Ballot& ballot : ballots_) {
    if (ballot.is_complete() && ballot.repeat < repeat) {
      ballot.problem = fmt::format("it ran each launch {} of the {} times that were asked for",
                                   ballot.repeat, repeat);
    }
  }
}

void Roll::close(std::uint64_t expected_voters) {
  find_hosts_of_unread_ballots();
  add_missing_gpus();
  std::uint64_t expected_tasks = 0;
  for (const auto& [seat, task] : tasks_) {
    expected_tasks = std::max(expected_tasks, task.job_tasks);
    const std::string name = fmt::format("{}:task{}", task.host, seat.substr(seat.rfind('.') + 1));
    if (task.ballots.empty()) {
      add_absent(
          name, task.host,
          task.problem.empty() ? "its task began, and never reached a device" : task.problem);
    }
  }
  // A silent host stands for all its tasks, whose number is not known.
  const std::uint64_t silent_tasks =
      add_silent_hosts() == 0
          ? expected_tasks - std::min<std::uint64_t>(expected_tasks, tasks_.size())
          : 0;
  const std::uint64_t total = std::max(ballots_.size() + silent_tasks, expected_voters);
  for (std::uint64_t number = 1; ballots_.size() < total; ++number) {
    add_absent(fmt::format("missing voter {}", number), "", "its task never wrote to the folder");
  }
}

}  // namespace ptxstep::vote
