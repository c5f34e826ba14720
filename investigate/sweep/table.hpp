#pragma once

// What a sweep has seen. The verdict is drawn from this alone, so it can be tested with no device.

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

/// The one thing about its arithmetic in which a setting departs from the recorded build.
enum class Arithmetic { AsRecorded, Unfused, Fused, Ftz, FastMath };

struct Setting {
  Form form = Form::Ptx;
  bool on_gpu = false;
  std::string tool;          ///< What assembles the PTX or compiles the source, as "ptxas 12.6.85".
  std::string variant;       ///< How it is told to, as "-O2" or "--ftz=true".
  std::optional<int> level;  ///< Of an assembler's optimisation.
  Arithmetic arithmetic = Arithmetic::AsRecorded;
  bool is_shuffled = false;   ///< The CPU runs its threads in a random order.
  bool is_ruled_out = false;  ///< The recorded options forbid it, so its result is only shown.
  std::string option;         ///< What `replay --option` makes this build with, if anything does.
  std::string compiler;       ///< What made its PTX, as "NVRTC 13.0", where that is known.
  bool is_debug = false;      ///< That PTX was made with -G.

  /// The setting without its variant: "the PTX by the driver's JIT".
  std::string family() const;
  std::string name() const;
};

struct Row {
  Setting setting;
  std::optional<std::size_t> result;  ///< Rows that agree share a number.
  /// What a repeated run gave instead, if its runs disagree.
  std::optional<std::size_t> other_result;
  std::string reason;       ///< Why it has no result.
  bool has_failed = false;  ///< It has none, though it applies and the machine for it is here.
  std::shared_ptr<const Launch> launch{};  ///< As it ran.
};

/// How far apart two results are.
enum class Gap {
  None,
  NanBits,   ///< Only in which NaN they hold.
  Rounding,  ///< By no more than the kernel's inexact instructions account for, in every element.
  Unaccounted,
};

/// What the checkers made of the PTX of one row.
struct CheckedBuild {
  std::size_t row = 0;
  std::vector<Finding> undefined_behaviour;
  bool has_ended = false;  ///< It ran to its end.
};

/// The ways in which the kernel's PTX leaves its result open.
struct Liberties {
  bool may_fuse = false;            ///< It multiplies and adds without naming a rounding.
  bool may_fuse_otherwise = false;  ///< An assembler could fuse pairs that the CPU does not.
  bool makes_calls = false;         ///< So the stack that it needs depends on the build.
  bool depends_on_atomics = false;
  std::vector<std::string> approximate;    ///< Such as "ex2.approx.f32".
  std::vector<std::string> machine_state;  ///< Such as "%smid".
};

struct Table {
  std::vector<Row> rows;
  /// For each result, the fault that it is, if it is one.
  std::vector<std::optional<Finding>> faults;
  /// Of two rows with different results.
  std::function<Gap(const Row&, const Row&)> measure;
  Liberties liberties;

  std::string own_compiler;  ///< The tool of the rows that vary the arithmetic.
  std::vector<Finding>
      undefined_behaviour;  ///< What the checkers found that leaves the result undefined.
  std::vector<CheckedBuild> checked;
  std::optional<Finding> lasting_nan;  ///< One that the launch makes under every setting.
  std::optional<Finding> host_fault;
  bool source_tests_compiler = false;  ///< It asks for the compiler's version, or for -G.
  std::string why_unchecked;           ///< Set if the checkers did not run to the end.
  std::vector<std::string> lacks;      ///< What the kernel may use and the snapshot does not hold.
  std::string ptx_mismatch;            ///< Why the binary may not have been built from the PTX.
  bool has_foreign_binary = false;     ///< There is a binary, and no source that it was built from.
  bool recorded_elsewhere = false;     ///< On another model of GPU than this machine's.

  Gap gap(const Row& a, const Row& b) const;
  bool is_fault(const Row& row) const { return faults.at(row.result.value()).has_value(); }

  using Filter = std::function<bool(const Setting&)>;
  /// Of the rows that have a result.
  std::vector<const Row*> all(const Filter& wanted) const;
  const Row* first(const Filter& wanted) const;
};

/// Names the rows, with those of one family together: "the PTX by the driver's JIT (-O2, -O3)".
std::string name_rows(const std::vector<const Row*>& rows);

}  // namespace ptxstep::sweep
