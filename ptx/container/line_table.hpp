#pragma once

#include <map>
#include <string>
#include <vector>

#include "ptx/container/elf.hpp"

namespace ptxstep::ptx {

/// A DWARF line table of a cubin. `.debug_line` maps machine code to the source's lines, and
/// `.nv_debug_line_sass` maps it to the PTX's.
struct LineTable {
  struct Place {
    std::size_t file = 0;  ///< An index into `files`.
    std::uint32_t line = 0;
  };
  /// A function's symbol, and an offset in its machine code.
  using CodeAddress = std::pair<std::uint64_t, std::uint64_t>;

  std::vector<std::string> files;
  /// A place holds from its address up to the next in the same function.
  std::map<CodeAddress, Place> rows;

  /// Null if the table does not cover the address.
  const Place* find(const CodeAddress& address) const;
};

/// Empty if the cubin has no such section. Throws InputError if it is damaged.
LineTable read_line_table(const ElfFile& cubin, std::string_view section);

/// A cubin's embedded PTX has blank lines where its `.loc` directives were. This fills them in from
/// the two tables, and keeps every line's number. Instructions that left no machine code get line
/// 0.
std::string with_source_lines(std::string_view embedded_ptx, const ElfFile& cubin);

}  // namespace ptxstep::ptx
