#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep {

/// NVRTC options, sorted by what ptxstep does with them.
struct SortedOptions {
  /// Nothing stands for -U.
  std::map<std::string, std::optional<std::string>> defines;
  std::vector<fs::path> include_folders;
  std::vector<std::string> pre_includes;
  std::vector<std::string> passed_on;  ///< Each as one word, "name" or "name=value".

  /// Puts the defines and the options to pass on over those that the source has.
  void apply_to(Source& source) const;
};

/// Relative include folders are taken from `folder`.
SortedOptions sort_options(const std::vector<std::string>& options, const fs::path& folder);

/// Adds options, replacing any earlier value of the same one: NVRTC refuses to be given two.
void merge_options(std::vector<std::string>& options, const std::vector<std::string>& added);

/// Whether one of `options` is that option, which is named without dashes, in its long form.
bool has_option(const std::vector<std::string>& options, std::string_view name);
/// The value of that option, which is empty for a flag, if it is among them.
std::optional<std::string> find_option(const std::vector<std::string>& options,
                                       std::string_view name);
void remove_option(std::vector<std::string>& options, std::string_view name);

/// Whether the code was built with --fmad=false. Its PTX need not show that: inline assembly, as in
/// the operators of `__half`, is left for ptxas to treat so.
bool forbids_contraction(const Code& code);

/// Whether an option is known to make the compiler neither read nor write a file.
bool touches_no_files(const std::string& option);

/// Refuses options that would make the compiler read or write files. A snapshot may be a
/// stranger's.
void check_options_touch_no_files(const std::vector<std::string>& options);

}  // namespace ptxstep
