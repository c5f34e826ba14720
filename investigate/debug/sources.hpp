#pragma once

#include <map>
#include <string>
#include <vector>

#include "ptx/debug/code_map.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep::debug {

struct Listing {
  std::string name;
  std::vector<std::string> lines;  ///< Empty if the text is not available.

  /// Lines count from 1. Returns an empty string if there is no such line.
  std::string_view line(std::uint32_t number) const {
    return number >= 1 && number <= lines.size() ? lines[number - 1] : std::string_view();
  }
};

/// The text of a kernel's PTX and source files. No file that a snapshot names is ever opened.
class Sources {
 public:
  /// A file in `given` replaces the recorded file that has the same base name.
  Sources(const Code& code, const CodeMap& map, const std::vector<SourceFile>& given);

  const Listing& ptx() const { return ptx_; }
  /// The source files that the kernel has code from, by their `.file` numbers in the PTX.
  const std::map<std::uint64_t, Listing>& files() const { return files_; }
  const Defines& defines() const { return defines_; }
  /// Returns the number of the file with this name or path suffix. Throws InputError if no file
  /// matches, or several do.
  std::uint64_t find_file(std::string_view name) const;
  /// "scale.cu:12".
  std::string describe(const SourcePlace& place) const;

 private:
  Listing ptx_;
  std::map<std::uint64_t, Listing> files_;
  Defines defines_;
};

}  // namespace ptxstep::debug
