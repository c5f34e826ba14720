#pragma once

// The observations of a sweep. The verdict uses only these, so it can be tested with no device.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/finding.hpp"

namespace ptxstep {
struct Launch;
}

namespace ptxstep::sweep {

/// The form of the code that a setting starts from.
enum class Form { Recording, Binary, Ptx, Source };

/// The single arithmetic option in which a setting differs from the recorded build.
enum class Arithmetic { AsRecorded, Unfused, Fused, Ftz, FastMath };

struct Setting {
  Form form = Form::Ptx;
  bool on_gpu = false;
  std::string tool;          ///< The assembler or compiler, such as "ptxas 12.6.85".
  std::string variant;       ///< The tool's option, such as "-O2" or "--ftz=true".
  std::optional<int> level;  ///< The assembler's optimisation level.
  Arithmetic arithmetic = Arithmetic::AsRecorded;
  bool is_shuffled = false;   ///< The CPU runs its threads in a random order.
  bool is_ruled_out = false;  ///< The recorded options forbid it, so its result is only shown.
  std::string option;         ///< The `replay --option` that gives this build, if there is one.
  std::string compiler;       ///< The compiler of the PTX, such as "NVRTC 13.0", if known.
  bool is_debug = false;      ///< That PTX was made with -G.

  /// The setting without its variant: "the PTX by the driver's JIT".
  std::string family() const;
  std::string name() const;
};

struct Row {
  Setting setting;
  std::optional<std::size_t> result;  ///< Rows that agree share a number.
  /// The result of a repeated run, if it disagrees with the first run.
  std::optional<std::size_t> other_result;
  std::string reason;       ///< Why the row has no result.
  bool has_failed = false;  ///< The setting applies and its device is here, yet has no result.
  std::shared_ptr<const Launch> launch{};  ///< The launch as it was run.
};

/// How far apart two results are.
enum class Gap {
  None,
  NanBits,   ///< They differ only in which NaN they hold.
  Rounding,  ///< The kernel's inexact instructions explain the difference in every element.
  Unaccounted,
};

/// The checkers' results for the PTX of one row.
struct CheckedBuild {
  std::size_t row = 0;
  std::vector<Finding> undefined_behaviour;
  bool has_ended = false;  ///< The kernel ran to its end.
};

/// The ways in which the kernel's PTX leaves its result open.
struct Nondeterminism {
  bool may_fuse = false;            ///< It has multiplies and adds with no rounding modifier.
  bool may_fuse_otherwise = false;  ///< An assembler could fuse pairs that the CPU does not.
  bool makes_calls = false;         ///< If true, its stack size depends on the build.
  bool depends_on_atomics = false;
  std::vector<std::string> approximate;    ///< Such as "ex2.approx.f32".
  std::vector<std::string> machine_state;  ///< Such as "%smid".
};

struct Table {
  std::vector<Row> rows;
  /// The fault of each result, if it has one.
  std::vector<std::optional<Finding>> faults;
  /// Measures the gap between two rows that have different results.
  std::function<Gap(const Row&, const Row&)> measure;
  Nondeterminism nondeterminism;

  std::string own_compiler;  ///< The tool of the rows that vary the arithmetic.
  std::vector<Finding>
      undefined_behaviour;  ///< What the checkers found that leaves the result undefined.
  std::vector<CheckedBuild> checked;
  std::optional<Finding> lasting_nan;  ///< A NaN or infinity made under every setting.
  std::optional<Finding> host_fault;
  bool source_tests_compiler = false;  ///< The source tests the compiler's version or -G.
  std::string why_unchecked;           ///< Set if the checkers did not run to the end.
  std::vector<std::string> lacks;      ///< What the kernel may use and the snapshot does not hold.
  std::string ptx_mismatch;            ///< Why the binary may not have been built from the PTX.
  bool has_foreign_binary = false;     ///< There is a binary, and no source that it was built from.
  bool recorded_elsewhere = false;     ///< The recording is from another model of GPU.

  Gap gap(const Row& a, const Row& b) const;
  bool is_fault(const Row& row) const { return faults.at(row.result.value()).has_value(); }

  using Filter = std::function<bool(const Setting&)>;
  /// These two consider only the rows that have a result.
  std::vector<const Row*> all(const Filter& wanted) const;
  const Row* first(const Filter& wanted) const;
};

/// Names the rows, with those of one family together: "the PTX by the driver's JIT (-O2, -O3)".
std::string name_rows(const std::vector<const Row*>& rows);

}  // namespace ptxstep::sweep
