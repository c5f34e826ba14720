#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep {

/// NVRTC options, sorted by what ptxstep does with them.
struct SortedOptions {
  /// A value of nullopt stands for -U.
  std::map<std::string, std::optional<std::string>> defines;
  std::vector<fs::path> include_folders;
  std::vector<std::string> pre_includes;
  std::vector<std::string> passed_on;  ///< Each as one word, "name" or "name=value".

  /// Merges `defines` and `passed_on` into the source's own, overriding them.
  void apply_to(Source& source) const;
};

/// Relative include folders are taken from `folder`.
SortedOptions sort_options(const std::vector<std::string>& options, const fs::path& folder);

/// Adds options, replacing any earlier value of the same option, because NVRTC refuses duplicates.
void merge_options(std::vector<std::string>& options, const std::vector<std::string>& added);

/// Whether `options` has the option `name`, which is a long form without dashes.
bool has_option(const std::vector<std::string>& options, std::string_view name);
/// Returns the option's value, an empty string for a flag, or nullopt if it is absent.
std::optional<std::string> find_option(const std::vector<std::string>& options,
                                       std::string_view name);
void remove_option(std::vector<std::string>& options, std::string_view name);

/// Whether the code was built with --fmad=false. The PTX may not show it: NVRTC leaves inline
/// assembly unchanged, as in the operators of `__half`, and relies on ptxas not to fuse it.
bool forbids_contraction(const Code& code);

/// Whether an option is known to make the compiler neither read nor write a file.
bool touches_no_files(const std::string& option);

/// Refuses options that could make the compiler read or write files, since snapshots are untrusted.
void check_options_touch_no_files(const std::vector<std::string>& options);

}  // namespace ptxstep
