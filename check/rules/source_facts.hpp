#pragma once

#include <functional>
#include <map>

#include "check/rules/definitions.hpp"

// What a -G build's types say of its instructions. Such a build has one instruction for each step
// from a pointer to a member or an element, so the types can be followed through them.

namespace ptxstep::ptx {

/// Returns the text of a line of the user's source, or nothing if it is not at hand.
using SourceLines = std::function<std::string_view(std::string_view file, std::uint32_t line)>;

/// An array, or a local variable, that an instruction's result points into.
struct SourceArray {
  std::string name;
  std::uint64_t size = 0;  ///< Zero for a pointer variable, which may start an array of any size.
  std::uint32_t element_size = 0;
  bool is_indexed = false;  ///< It starts at the address in the first source, not in the result.
};

struct SourceFacts {
  std::optional<SourceArray> array;
  bool is_signed_arithmetic = false;  ///< So C++ does not let it overflow.
};

/// A cast leaves no trace in PTX, so `lines` is needed to tell that there was none.
std::map<const InstructionUses*, SourceFacts> find_source_facts(const Definitions& definitions,
                                                                const SourceLines& lines);

}  // namespace ptxstep::ptx
