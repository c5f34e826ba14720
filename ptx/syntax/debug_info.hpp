#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ptx/syntax/module.hpp"

// The types and variables that a -G build describes in its DWARF sections.

namespace ptxstep::ptx {

/// An index into DebugInfo::types. Zero is the unknown type.
using DebugTypeId = std::size_t;

/// A type with its typedefs and qualifiers removed.
struct DebugType {
  enum class Kind : std::uint8_t { Other, Signed, Unsigned, Pointer, Array, Struct, Union };
  struct Member {
    std::string name;  ///< Empty for a base class.
    std::uint64_t offset = 0;
    DebugTypeId type = 0;
  };

  Kind kind = Kind::Other;
  std::uint64_t size = 0;   ///< Zero if unknown.
  DebugTypeId element = 0;  ///< What a pointer points to, or an array holds.
  std::vector<Member> members{};
};

struct DebugVariable {
  std::string name;
  DebugTypeId type = 0;
  std::vector<std::string> registers{};  ///< Those that hold it at some time.
  std::string symbol{};      ///< The variable or parameter of the PTX that holds it, if any.
  std::uint64_t offset = 0;  ///< Within `symbol`.
};

struct DebugInfo {
  std::vector<DebugType> types{1};
  /// By the symbol of their function, which is empty for those at file scope.
  std::multimap<std::string, DebugVariable> variables;
};

/// Debug information only adds to what can be checked, so this gives none if it is malformed.
DebugInfo read_debug_info(const Module& module);

}  // namespace ptxstep::ptx
