#pragma once

#include "investigate/shrink/short_names.hpp"
#include "ptx/syntax/module.hpp"

namespace ptxstep::shrink {

struct RedactedPtx {
  std::string text;
  /// The new contents of the variables that held a file's path, as `assert` makes them, by symbol.
  std::map<std::string, Bytes> strings;
};

/// The module with only what `roots` can reach, and without comments, folders and debugging
/// information other than lines. What stays keeps its line number.
RedactedPtx redact_ptx(const ptx::Module& module, const std::vector<std::string_view>& roots,
                       ShortNames& files);

}  // namespace ptxstep::shrink
