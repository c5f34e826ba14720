#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "harness/model/code.hpp"

namespace ptxstep {

/// NVRTC options, sorted by what ptxstep does with them.
struct SortedOptions {
  Defines defines;
  std::vector<fs::path> include_folders;
  std::vector<std::string> pre_includes;
  std::vector<std::string> passed_on;  ///< Each as one word, "name" or "name=value".
};

/// Relative include folders are taken from `folder`.
SortedOptions sort_options(const std::vector<std::string>& options, const fs::path& folder);

/// Adds options, replacing any earlier value of the same one: NVRTC refuses to be given two.
void merge_options(std::vector<std::string>& options, const std::vector<std::string>& added);

/// Whether one of `options` is that option, which is named without dashes, in its long form.
bool has_option(const std::vector<std::string>& options, std::string_view name);
void remove_option(std::vector<std::string>& options, std::string_view name);

/// Refuses options that would make the compiler read or write files. A snapshot may be a
/// stranger's.
void check_options_touch_no_files(const std::vector<std::string>& options);

/// "K=V", or "K" for "K=1".
void add_define(Defines& defines, std::string_view definition);

}  // namespace ptxstep
