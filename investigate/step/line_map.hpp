#pragma once

#include <set>

#include "ptx/trace/sites.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep {

/// Maps one build's source lines to another's, allowing for added and removed lines.
class LineMap {
 public:
  /// Compares the sources if both are recorded, and otherwise the instructions of each line.
  LineMap(const Code& code_a, const ptx::TracedKernel& a, const Code& code_b,
          const ptx::TracedKernel& b);

  bool correspond(std::uint32_t in_a, std::uint32_t in_b) const {
    return mapped_.contains(in_a) ? pairs_.contains({in_a, in_b}) : in_a == in_b;
  }

 private:
  void map_by_source(const SourceFile& a, const SourceFile& b);
  void map_by_instructions(const ptx::TracedKernel& a, const ptx::TracedKernel& b);

  std::set<std::uint32_t> mapped_;
  std::set<std::pair<std::uint32_t, std::uint32_t>> pairs_;
};

}  // namespace ptxstep
