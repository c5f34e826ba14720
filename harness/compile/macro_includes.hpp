#pragma once

// Only the compiler knows which header `#include MACRO` names, and NVRTC has no option that lists
// what it read. So each such directive is rewritten to include a file that cannot exist, whose name
// spells out the macro's expansion. NVRTC's error is then a question. The answer is a header of
// that name, which includes the real one.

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

  /// Without them. Empty if the expansion is no header's name.
  std::string header() const;
};

/// The question at which a compilation stopped, if it did.
std::optional<IncludeQuestion> find_include_question(std::string_view log);

/// The headers that answer it. `found` is the name of the Source's header that is meant. Without
/// one, the compiler is left to look among its toolkit's.
std::vector<SourceFile> answer_include_question(const IncludeQuestion& question,
                                                const std::string& asking_file,
                                                const std::optional<std::string>& found);

}  // namespace ptxstep
