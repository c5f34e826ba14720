#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "ptx/syntax/module.hpp"

// PTX spells DWARF out as data directives, with names where an object file has relocations. So no
// DWARF library can read it.

namespace ptxstep::ptx {

/// Reads the data of one `.section`. Throws InputError past its end.
class SectionReader {
 public:
  SectionReader(const Module& module, std::string_view name);

  std::uint64_t position = 0;
  bool is_at_end() const { return position >= bytes_.size(); }

  /// A name stands for zero, and `name+offset` for the offset.
  std::uint64_t number(std::size_t size);
  std::uint64_t leb128();
  std::string text();
  /// The name at the current position, if there is one.
  std::string_view name() const;

 private:
  Bytes bytes_;
  std::map<std::uint64_t, std::string_view> names_;
};

}  // namespace ptxstep::ptx
