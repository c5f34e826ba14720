#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/compile/nvrtc.hpp"
#include "harness/compile/ptxas.hpp"
#include "investigate/sweep/verdict.hpp"
#include "replay/diff/compare_launches.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep::sweep {

struct SweepOptions {
  std::optional<std::uint64_t> launch;
  DeviceOptions device;
  std::uint64_t repeat = 3;
  CompareOptions compare;
  std::vector<Ptxas> assemblers;
  std::vector<Nvrtc> compilers;
};

/// The rows that have one result.
struct Group {
  std::string name;  ///< A letter.
  std::vector<std::size_t> rows;
  std::optional<Finding> fault;
  std::string compared_with;  ///< The first group that is no fault, unless this is that one.
  std::vector<BufferReport> differences;
  std::string printed_difference;
};

struct SweepReport {
  std::uint64_t launch = 0;
  std::string kernel;
  DeviceInfo recorded_on;
  std::optional<DeviceInfo> gpu;
  std::vector<Row> rows;
  std::vector<Group> groups;  ///< Rows whose runs disagree, or that did not run, are in none.
  std::vector<Diagnosis> diagnoses;  ///< The first is the verdict.
  std::vector<Finding> findings;
  std::vector<std::string> notes;
  std::vector<std::string> problems;  ///< What should have been run or checked, and was not.
  std::string next_command;

  Status status() const;
};

/// Runs one launch under every setting that applies, and says which stage makes them differ.
SweepReport sweep_snapshot(const Snapshot& snapshot, const SweepOptions& options);

/// How many elements differ, and the first of them on sides `a` and `b`.
std::string describe_difference(const BufferReport& buffer, const std::string& a,
                                const std::string& b);

}  // namespace ptxstep::sweep
