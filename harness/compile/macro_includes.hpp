#pragma once

// Only the compiler knows which header `#include MACRO` names, and NVRTC cannot list what it read.
// So each such directive is rewritten to include a nonexistent file whose name spells out the
// macro's expansion. We call NVRTC's error about that file a "question". The "answer" is a header
// of that name, added to the next compilation, which includes the real header.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "snapshot/model/code.hpp"

namespace ptxstep {

/// The macros that rewritten text uses.
std::string_view include_question_macros();

/// `__has_include`, and the macros of the source that are defined in terms of it.
std::set<std::string> has_include_aliases(const Source& source);

/// The text with a question in each `#include` and `__has_include` that does not spell out its
/// header. Its lines keep their numbers. `file` is 0 for the main file, and counts headers from 1.
std::string with_include_questions(const std::string& text, std::size_t file,
                                   const std::set<std::string>& aliases);

struct IncludeQuestion {
  std::string name;  ///< Of the file that NVRTC could not open.
  std::size_t file = 0;
  std::uint64_t line = 0;
  bool only_tests = false;  ///< It comes from `__has_include`.
  std::string expansion;    ///< With its quotes or angle brackets, if it is a header's name.

  /// `expansion` without its quotes or brackets. Empty if it is not a header's name.
  std::string header() const;
};

/// The question at which a compilation stopped, if it did.
std::optional<IncludeQuestion> find_include_question(std::string_view log);

/// Returns the headers that answer the question. `found` names the header of the Source that is
/// meant. Without it, the compiler searches its toolkit's headers.
std::vector<SourceFile> answer_include_question(const IncludeQuestion& question,
                                                const std::string& asking_file,
                                                const std::optional<std::string>& found);

}  // namespace ptxstep
