#pragma once

#include <map>

#include "replay/result/evidence.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep::html {

/// Cuts the source and the PTX down to the lines around findings. No file is ever opened.
class Listings {
 public:
  /// Returns the source and PTX around a finding, once for each side of a divergence if their code
  /// differs. `reach` is the number of context lines before and after the finding's line.
  Json around(const Finding& finding, const LaunchCode& code, std::uint32_t reach);

 private:
  struct Mark;
  struct PtxText {
    std::shared_ptr<const Code> owner;
    std::string text;
    std::vector<std::string_view> lines;
  };

  Json code_json(const std::shared_ptr<const Code>& code, const std::vector<Mark>& marks,
                 std::uint32_t reach);
  const std::vector<std::string_view>& ptx_lines_of(const std::shared_ptr<const Code>& code);

  std::map<const Code*, PtxText> recent_;
};

}  // namespace ptxstep::html
