#pragma once

#include "replay/result/buffer_report.hpp"
#include "snapshot/model/device_info.hpp"

namespace ptxstep {

/// One setting that a sweep tried.
struct SweepRow {
  std::string name;    ///< Such as "the PTX by the driver's JIT (-O2)".
  std::string family;  ///< The name without its variant.
  std::string variant;
  std::string tool;
  std::string from;  ///< The form of the code that it starts from, such as "ptx".
  bool on_gpu = false;
  bool has_run = false;
  bool varies = false;  ///< Its runs disagree.
  std::string reason;   ///< Why it has not run.
};

/// The rows that gave the same result.
struct SweepGroup {
  std::string name;  ///< A letter.
  std::vector<std::size_t> rows;
  bool is_recorded = false;
  std::optional<Finding> fault;
  std::string compared_with;  ///< The first group without a fault. Empty for that group.
  std::vector<BufferReport> differences;
  std::string printed_difference;
};

struct SweepCause {
  std::string stage;  ///< Such as "front-end".
  std::string headline;
  std::string message;
  std::string suspect;  ///< Only for the front end.
};

/// The next step to suggest for investigating a sweep's verdict.
struct SweepFollowUp {
  enum class Kind { None, Check, Tolerate, Rebuild, Step, StepPastAllowed };

  Kind kind = Kind::None;
  std::string option;  ///< The compiler option to rebuild with.
};

/// What `sweep` adds to a report, which has one launch.
struct SweepTable {
  DeviceInfo recorded_on;
  std::vector<SweepRow> rows;
  std::vector<SweepGroup> groups;  ///< Rows whose runs disagree, or that did not run, are in none.
  std::vector<SweepCause> causes;  ///< The first is the verdict.
  SweepFollowUp follow_up;
};

}  // namespace ptxstep
