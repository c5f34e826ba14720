#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/finding.hpp"
#include "harness/device/device.hpp"
#include "replay/result/buffer_report.hpp"
#include "replay/result/shrunk_snapshot.hpp"
#include "replay/result/sweep_table.hpp"

namespace ptxstep {

struct VoteResult;

enum class Status { Ok, Differs, Fault, Error };

enum class Verdict {
  Ran,  ///< There was nothing to compare the launch with.
  Same,
  WithinTolerance,
  Differs,       ///< What the launch wrote differs.
  InputsDiffer,  ///< The launch wrote the same values, but other memory differs.
  Faulted,
  Fixed,  ///< It faulted when recorded, and with changed code it does not.
  NotChecked,
  Nondeterministic,  ///< Repeated runs disagree, which explains any other difference.
  SameInViews,       ///< Only bytes outside a view differ, and neither side wrote them.
  Explained,         ///< The ISA allows every difference between the steps.
};

/// What was already different when a launch began.
enum class Cause { Code, Shape, Parameters, Inputs };

std::string_view to_string(Status status);
std::string_view to_string(Verdict verdict);
std::string_view to_string(Cause cause);

struct PriorDifference {
  Cause cause = Cause::Code;
  std::string detail;
};

/// What fingerprints say of an operator's outputs: the greatest error, as a 2-norm.
struct ErrorEstimate {
  double absolute = 0;
  double relative = 0;
  std::array<std::uint64_t, 2> launches{};  ///< How many the operator made on each side.
};

/// What a diff by operator adds to the report of an operator's first launch.
struct OperatorPair {
  std::vector<std::string> kernels;
  std::vector<std::string> other_kernels;
  OperatorSite other_site;
  std::string explanation{};  ///< Why the outputs differ, if the inputs did not.
  std::optional<ErrorEstimate> estimate{};
};

struct LaunchReport {
  std::uint64_t launch = 0;
  std::optional<std::uint64_t> other_launch;  ///< Its number on the second side, if different.
  bool is_before_launch = false;  ///< It stands for a copy or a collective, which has no number.
  std::string kernel;
  LaunchShape shape;
  Verdict verdict = Verdict::Ran;
  std::vector<PriorDifference> prior;
  std::vector<BufferReport> buffers;  ///< The buffers that differ after the launch.
  std::vector<Finding> findings;
  std::vector<Finding> tolerated;  ///< The idioms that only --strict makes findings.
  std::vector<std::string> notes;
  std::string problem;  ///< Why it was not checked.
  std::string printed;
  std::vector<double> milliseconds;  ///< The duration of each run.

  std::optional<std::uint64_t> thread_instructions;  ///< How many the CPU ran.
  std::optional<double> hashing_milliseconds;
  std::optional<CheckCoverage> checks;
  LaunchCode code;
  OperatorSite site;  ///< Empty if no framework claims the launch.
  std::optional<OperatorPair> operators;

  /// Adds a finding, marked as this launch's and its operator's.
  void add(Finding finding);
};

/// A buffer that `run` changed.
struct OutputSummary {
  std::string name;
  std::string type;
  std::uint64_t count = 0;
  double infinity_norm = 0;
  std::vector<std::string> first_values;
  std::optional<BoundView> contents;
};

/// What a command found. Text, JSON and the page are renderings of it.
struct Report {
  std::string side_a;  ///< What the two sides of a comparison are called.
  std::string side_b;
  std::optional<DeviceInfo> device;
  std::vector<LaunchReport> launches;
  std::vector<Finding> unmatched;  ///< Launches that only one side has.
  /// Whether an unmatched launch precedes, and may explain, the first launch whose inputs differ.
  bool unmatched_come_first = false;
  std::vector<OutputSummary> outputs;
  std::vector<std::string> notes;
  std::vector<std::string> problems;  ///< What prevented a complete check.
  std::string snapshot;               ///< The snapshot that the command wrote.
  std::optional<SweepTable> sweep;
  std::optional<ShrunkSnapshot> shrunk;
  std::shared_ptr<const VoteResult> vote;
  std::string next_command;
  bool is_by_operator = false;  ///< Each of `launches` stands for all the launches of an operator.
  std::optional<std::uint64_t> first_cause;  ///< The launch to lead with, if not the earliest.

  /// Returns all findings, starting with the first cause.
  std::vector<Finding> findings() const;
  /// Everything that was not checked, each reason once.
  std::vector<std::string> all_problems() const;
  /// Returns the report's notes and then its launches' notes, each once.
  std::vector<std::string> all_notes() const;
  Status status() const;
};

/// Drops the buffer contents from launch reports once they exceed what the HTML page would read.
class KeptContentsLimit {
 public:
  void apply(LaunchReport& launch);

 private:
  /// Failures have their own allowance, so that other differences cannot crowd out a later one.
  ReadingAllowance of_failures_;
  ReadingAllowance of_others_;
};

/// 0 for the same or clean, 1 for a difference or a finding, 2 for what could not be done.
int exit_code(Status status);

/// "its code already differed (…)", or that the launch made the difference itself.
std::string describe_causes(const std::vector<PriorDifference>& prior);

/// The same for a launch that differs, which may differ only from a reference array.
std::string describe_causes(const LaunchReport& launch);

/// What the two sides of a buffer's comparison are called.
std::vector<std::string> sides_of(const BufferReport& buffer, const Report& report);

}  // namespace ptxstep
