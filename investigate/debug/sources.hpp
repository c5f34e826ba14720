#pragma once

#include <map>
#include <string>
#include <vector>

#include "ptx/debug/code_map.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep::debug {

struct Listing {
  std::string name;
  std::vector<std::string> lines;  ///< Empty if the text is not at hand.

  /// Lines count from 1. One that it lacks is empty.
  std::string_view line(std::uint32_t number) const {
    return number >= 1 && number <= lines.size() ? lines[number - 1] : std::string_view();
  }
};

/// The text of a kernel's PTX and source files. No file that a snapshot names is ever opened.
class Sources {
 public:
  /// `given` stand in for the files that have the same last name.
  Sources(const Code& code, const CodeMap& map, const std::vector<SourceFile>& given);

  const Listing& ptx() const { return ptx_; }
  /// Those that the kernel has code from, by their numbers in the PTX.
  const std::map<std::uint64_t, Listing>& files() const { return files_; }
  const Defines& defines() const { return defines_; }
  /// Throws InputError unless the name, or the end of a path, is that of one of them.
  std::uint64_t find_file(std::string_view name) const;
  /// "scale.cu:12".
  std::string describe(const SourcePlace& place) const;

 private:
  Listing ptx_;
  std::map<std::uint64_t, Listing> files_;
  Defines defines_;
};

}  // namespace ptxstep::debug
