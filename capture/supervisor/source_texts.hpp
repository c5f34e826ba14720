#pragma once

#include <map>
#include <string>

#include "snapshot/model/code.hpp"
#include "snapshot/model/operator.hpp"

namespace ptxstep {

/// Reads the Python files that a captured program's frames and kernels name, each once.
class SourceTexts {
 public:
  /// Gives the operator's lines their text.
  void complete(OperatorSite& site);
  /// Adds the Python files that the line information of the code's PTX names.
  void add_listings(Code& code);

 private:
  /// Empty if the file cannot be read.
  const std::string& text_of_file(const std::string& path);

  std::map<std::string, std::string> files_;
};

}  // namespace ptxstep
