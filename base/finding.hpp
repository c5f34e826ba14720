#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/element_type.hpp"
#include "base/geometry.hpp"

namespace ptxstep {

enum class FindingKind {
  Difference,
  Divergence,
  OutOfBounds,
  Misaligned,
  Uninitialized,
  Race,
  Barrier,
  Hang,
  Assert,
  Nan,
  Trap,        ///< A `trap`, an illegal instruction, or another hardware exception.
  Arithmetic,  ///< An integer division by zero.
  Overflow,    ///< Of a signed integer.
};

/// The name that reports and snapshots use, such as "out-of-bounds".
std::string_view to_string(FindingKind kind);
std::optional<FindingKind> parse_finding_kind(std::string_view name);

/// "line 12", or "line 12 of tile.cuh" for a header, where a reader would not think to look.
std::string name_line(std::string_view file, std::uint32_t line);

/// One instruction that led to a bad address or value, as the thread at fault ran it.
struct Step {
  std::uint32_t ptx_line = 0;
  std::optional<std::uint32_t> line;
  std::string instruction;
  std::vector<std::string> operands;  ///< The values of the registers that it read.
  std::string result;
  std::string note;
  std::string file;  ///< Left empty if it is the finding's own.
};

/// An instruction's offset in its kernel's machine code. It is written as an address is.
using CodeOffset = DeviceAddress;

/// The other access of a race.
struct OtherPlace {
  std::string file;
  std::optional<std::uint32_t> line;
  std::optional<std::uint32_t> ptx_line;
  std::optional<Dim3> block;
  std::optional<Dim3> thread;
  std::optional<CodeOffset> pc;
};

/// What one side of a divergence did.
struct SideOfStep {
  std::string label;
  Step step;
  std::string bits;  ///< The result, in hexadecimal.
};

/// A line of the host program.
struct HostLine {
  std::string file;
  std::uint32_t line = 0;
  std::string function;
  std::string text;  ///< Empty if the file could not be read.

  friend bool operator==(const HostLine&, const HostLine&) = default;
};

/// Where an operator stands in the user's program. What is not known is left empty.
struct OperatorSite {
  std::string name;              ///< Such as "aten::mul".
  std::string module;            ///< Such as "model.layers.3.mlp".
  std::optional<HostLine> host;  ///< The innermost frame that is the user's own.
  /// For an operator of the backward pass, the line that ran its forward operator.
  std::optional<HostLine> forward;

  friend bool operator==(const OperatorSite&, const OperatorSite&) = default;
};

/// The tensor that a finding is about.
struct TensorElement {
  std::string name;
  ElementType type = ElementType::U8;
  std::vector<std::uint64_t> shape;
  std::vector<std::uint64_t> position;  ///< The element's indices. Empty if it lies outside.
};

/// One thing wrong with a launch. What does not apply is left empty.
struct Finding {
  FindingKind kind = FindingKind::Difference;
  std::string message;
  std::optional<std::uint64_t> launch;
  std::string kernel;
  OperatorSite site;
  std::string file;
  std::optional<std::uint32_t> line;
  std::optional<std::uint32_t> ptx_line;
  std::optional<Dim3> block;
  std::optional<Dim3> thread;
  std::optional<CodeOffset> pc;
  std::vector<std::string> disassembly;  ///< The instructions around `pc`.
  std::string buffer;
  std::optional<TensorElement> tensor;  ///< If set, `index` counts from its first element.
  std::optional<std::int64_t> index;    ///< In elements; negative before the buffer's start.
  std::optional<std::uint64_t> row;
  std::optional<std::uint64_t> column;
  std::optional<std::uint64_t> count;
  std::optional<DeviceAddress> address;
  std::string cause;  ///< For a difference, what already differed. For a divergence, its class.
  std::optional<OtherPlace> other;
  std::vector<Step> steps;    ///< The earliest first.
  bool is_suspicion = false;  ///< The finding rests on a guess at where arrays end.

  // The remaining fields are for a divergence.
  std::string source;  ///< The text of the line.
  std::string instruction;
  std::vector<SideOfStep> sides;
  std::optional<std::uint64_t> ulp;

  /// Whether a checker, or the CPU, has placed it at an instruction.
  bool has_instruction() const { return ptx_line || pc; }
  OtherPlace place() const { return {file, line, ptx_line, block, thread, pc}; }
  void take_place_of(const Finding& there);
};

/// "line 12 (PTX line 48)", or as much of that as is known.
std::string name_place(const Finding& finding);

}  // namespace ptxstep
