#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// A statement at the top level of a module, as a linker sees it.
struct UnitStatement {
  enum class Kind : std::uint8_t { Function, Kernel, Variable, Alias, File, Section, Pragma };
  enum class Linkage : std::uint8_t { Local, Extern, Weak, Visible };

  Kind kind = Kind::Pragma;
  Linkage linkage = Linkage::Local;
  std::vector<std::string_view> names;  ///< The names it declares, or the section's name.
  std::string_view text;
  std::string_view head;  ///< For a function or a section: the text before its braces.
  bool is_definition = false;
};

/// A separately compiled module. It points into the text that it was split from.
struct Unit {
  Header header;
  std::uint64_t address_bits = 32;
  std::vector<UnitStatement> statements;
  std::uint64_t last_file_number = 0;
  bool calls_indirectly = false;
};

/// Splits PTX into statements, parsing only their extents and names. Throws InputError.
Unit split_unit(std::string_view text);

/// The identifiers in a statement's text, in order.
std::vector<std::string_view> names_mentioned(std::string_view text);

}  // namespace ptxstep::ptx
