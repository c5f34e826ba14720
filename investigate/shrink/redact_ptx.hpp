#pragma once

#include "investigate/shrink/short_names.hpp"
#include "ptx/syntax/module.hpp"

namespace ptxstep::shrink {

struct RedactedPtx {
  std::string text;
  /// By symbol, the new contents of variables that held a file's path, such as those of `assert`.
  std::map<std::string, Bytes> strings;
};

/// Keeps only what `roots` can reach, and removes comments, folder names and all debug information
/// except line information. The remaining text keeps its line numbers.
RedactedPtx redact_ptx(const ptx::Module& module, const std::vector<std::string_view>& roots,
                       ShortNames& files);

}  // namespace ptxstep::shrink
