#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/text.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep::test {

/// A line of forms.txt, which recorded/record.py writes.
struct RecordedForm {
  std::string text;
  std::string table;
  std::string summary;  ///< A digest, or the values of an approximate form.

  bool is_approximate() const { return contains(summary, ","); }
};

inline fs::path committed_recording() { return source_path("tests/ptx/recorded/h100"); }

inline std::vector<RecordedForm> read_forms(const fs::path& recording) {
  std::vector<RecordedForm> forms;
  const std::string text = read_file(recording / "forms.txt");
  for (const std::string_view line : split(trim(text), '\n')) {
    const auto fields = split(line, '\t');
    forms.push_back(
        {std::string(fields.at(0)), std::string(fields.at(1)), std::string(fields.at(2))});
  }
  return forms;
}

}  // namespace ptxstep::test
