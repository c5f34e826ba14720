#include "replay/vote/vote.hpp"

#include <csignal>
#include <iostream>

#include "base/escape.hpp"
#include "base/text.hpp"
#include "cli/common/command.hpp"
#include "cli/common/page_option.hpp"
#include "cli/common/shared_options.hpp"
#include "investigate/step/step.hpp"
#include "investigate/step/stored_trace.hpp"
#include "replay/result/vote_result.hpp"
#include "replay/vote/worker.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t max_vote_count = 1'000'000;

volatile std::sig_atomic_t signal_during_vote = 0;

/// The first signal lets the job be cancelled and tallied. A second ends the program.
void hold_back_first_signal() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { signal_during_vote = signal; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (struct sigaction now{};
        ::sigaction(signal, nullptr, &now) == 0 && now.sa_handler != SIG_IGN) {
      ::sigaction(signal, &action, nullptr);
    }
  }
}

std::optional<Finding> first_odd_instruction(const Snapshot& other, const Snapshot& odd,
                                             std::uint64_t launch) {
  constexpr double seconds_on_cpu = 20;
  const StepOptions options{.launches = {launch, launch},
                            .device = {.name = "cpu", .timeout_seconds = seconds_on_cpu}};
  try {
    for (const Finding& finding : step_snapshots(other, odd, options).findings()) {
      if (finding.kind == FindingKind::Divergence && finding.has_instruction()) {
        return finding;
      }
    }
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

vote::VoteOptions read_vote_options(const Arguments& arguments) {
  vote::VoteOptions options{
      .launches = read_launch_range(arguments),
      .device = read_device_options(arguments, false),
      .folder = arguments.text("output"),
      .slurm = arguments.text("slurm"),
      .patience_seconds = arguments.real_number("patience"),
      .expected_voters = arguments.whole_number("voters", 1, max_vote_count).value_or(0),
      .host = escape_line_breaks(arguments.text("host").value_or("")),
      .ignore = arguments.text("ignore").value_or(""),
      .is_interrupted = [] { return signal_during_vote != 0; }};
  options.device.name = to_lower(options.device.name);
  options.repeat = arguments.whole_number("repeat", 1, max_vote_count).value_or(options.repeat);
  options.tracing = {[](Device& device, const DeviceOptions& opened, const Launch& launch,
                        Outcome& outcome) { add_trace(device, opened, {}, {}, launch, outcome); },
                     first_odd_instruction};
  return options;
}

void refuse_vote_options(const Arguments& arguments, std::initializer_list<const char*> names,
                         std::string_view why) {
  for (const char* name : names) {
    if (arguments.has(name)) {
      throw InputError("--{} {}", name, why);
    }
  }
}

std::string command_after_vote(const VoteResult& result) {
  std::vector<const VoterReport*> voters;
  for (const bool blamed : {true, false}) {
    for (const VoterReport& voter : result.voters) {
      if (is_blamed(voter.verdict) == blamed) {
        voters.push_back(&voter);
      }
    }
  }
  if (result.recording) {
    voters.push_back(&*result.recording);
  }
  for (const VoterReport* voter : voters) {
    if (voter->dissent && !voter->dissent->result.other_snapshot.empty()) {
      const OddResult& odd = voter->dissent->result;
      return fmt::format("ptxstep {} {} {}", odd.instruction ? "step" : "diff",
                         shell_quoted(odd.other_snapshot), shell_quoted(odd.snapshot));
    }
  }
  return {};
}

int execute_vote_worker(const Arguments& arguments, const vote::VoteOptions& options) {
  refuse_vote_options(arguments, {"slurm", "json", "html", "ignore"},
                      "does not go with --worker, which only writes ballots");
  if (arguments.operands().size() != 1 || !options.folder) {
    throw InputError("--worker takes one snapshot, and -o with the folder that all tasks share");
  }
  for (const std::string& line : vote::work_as_task(arguments.operands().front(), options)) {
    std::cout << printable_message(line) << '\n';
  }
  // A launcher may end the whole job when one task fails, so a bad GPU is not a failure.
  return 0;
}

int execute_vote(const Arguments& arguments) {
  const vote::VoteOptions options = read_vote_options(arguments);
  if (arguments.has("worker")) {
    return execute_vote_worker(arguments, options);
  }
  const PageOutput page("vote", arguments);
  const std::vector<fs::path> paths(arguments.operands().begin(), arguments.operands().end());
  Report report;
  if (vote::needs_replay(paths)) {
    refuse_vote_options(arguments, {"ignore"}, "is for the fingerprints of several ranks");
    if (options.slurm) {
      refuse_vote_options(arguments, {"host"}, "does not go with --slurm, which names the nodes");
    }
    hold_back_first_signal();
    report = vote::vote_by_replay(paths.front(), options);
  } else {
    refuse_vote_options(
        arguments,
        {"device", "repeat", "output", "slurm", "patience", "host", "timeout", "threads"},
        "is for replaying one snapshot; several snapshots, or ballots, vote with what they hold");
    report = vote::vote_among(paths, options);
  }
  report.next_command = command_after_vote(*report.vote);
  const int status = page.deliver(report);
  return signal_during_vote != 0 ? -signal_during_vote : status;
}

Options vote_options() {
  return joined(
      {{{"device", "all|auto|cpu|gpu", "or gpu:N; auto is every GPU, or with none the CPU"},
        {"repeat", "N", "how many times each voter runs each launch (default: 5)"},
        {"launch", "N[-M]", "only these launches"},
        {"o,output", "DIR", "the folder for ballots and odd results; a second run adds to it"},
        {"slurm", "OPTIONS", "vote across a cluster, by srun with these options"},
        {"worker", "", "only cast ballots, as a task of mpirun or Kubernetes; needs -o"},
        {"host", "NAME", "what the scheduler calls this node (default: its host name)"},
        {"voters", "N", "how many voters there should be; any that are missing are not tested"},
        {"patience", "SECONDS", "when silent tasks are cancelled (0: never)"},
        {"timeout", "SECONDS",
         "when a launch counts as hung (default: 60 on a GPU, 600 on the CPU; 0: never)"},
        {"threads", "N", "how many cores the CPU device uses (default: all)"},
        {"ignore", "REGEX", "among ranks, skip operators, modules and tensors that match"}},
       report_options(),
       page_option_with_force()});
}

}  // namespace

CliCommand vote_command_line() {
  return {.name = "vote",
          .summary = "replay a snapshot on many GPUs, and name the odd one out",
          .operands = "SNAP... | DIR...",
          .min_operands = 1,
          .max_operands = SIZE_MAX,
          .options = vote_options(),
          .example = "ptxstep vote step.snap --slurm '--gres=gpu:8 -N 16' -o ballots",
          .run = execute_vote};
}

}  // namespace ptxstep
