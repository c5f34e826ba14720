#include "investigate/step/line_map.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "investigate/step/source/source_diff.hpp"
#include "investigate/step/source/subsequence.hpp"

namespace ptxstep {
namespace {

/// The lines that have instructions, in order, and the mnemonics of each.
struct LineListing {
  std::vector<std::uint32_t> lines;
  std::vector<std::string> mnemonics;

  explicit LineListing(const ptx::TracedKernel& kernel) {
    std::map<std::uint32_t, std::set<std::string>> by_line;
    for (const ptx::TraceSite& site : kernel.sites()) {
      if (site.origin.line != 0 && !site.origin.in_toolkit && !site.is(ptx::Opcode::Mov)) {
        by_line[site.origin.line].insert(site.uses->mnemonic);
      }
    }
    for (const auto& [line, all] : by_line) {
      lines.push_back(line);
      mnemonics.push_back(join({all.begin(), all.end()}, " "));
    }
  }
};

}  // namespace

LineMap::LineMap(const Code& code_a, const ptx::TracedKernel& a, const Code& code_b,
                 const ptx::TracedKernel& b) {
  if (!code_a.source || !code_b.source) {
    map_by_instructions(a, b);
  } else if (code_a.source->main.text != code_b.source->main.text) {
    map_by_source(code_a.source->main, code_b.source->main);
  }
}

void LineMap::map_by_source(const SourceFile& a, const SourceFile& b) {
  const SourceDiff diff({&a, 1}, {&b, 1}, "");
  for (const std::vector<SourceChange>* all : {&diff.kept(), &diff.changes()}) {
    for (const SourceChange& each : *all) {
      if (!each.a) {
        continue;
      }
      for (const SourceToken& in_a : diff.a()[*each.a].tokens) {
        if (mapped_.insert(in_a.line).second || &in_a == diff.a()[*each.a].tokens.data()) {
          for (const SourceToken& in_b :
               each.b ? std::span(diff.b()[*each.b].tokens) : std::span<const SourceToken>()) {
            pairs_.emplace(in_a.line, in_b.line);
          }
        }
      }
    }
  }
}

/// Lines with the same instructions are anchors. Other lines map by their distance from an anchor.
void LineMap::map_by_instructions(const ptx::TracedKernel& a, const ptx::TracedKernel& b) {
  const LineListing of_a(a);
  const LineListing of_b(b);
  const IndexPairs anchors = common_subsequence(of_a.mnemonics, of_b.mnemonics);
  auto next = anchors.begin();
  for (std::size_t i = 0; i < of_a.lines.size() && !anchors.empty(); ++i) {
    const std::uint32_t line = of_a.lines[i];
    const auto keep_distance_from = [&](const std::pair<std::size_t, std::size_t>& anchor) {
      pairs_.emplace(line, line - of_a.lines[anchor.first] + of_b.lines[anchor.second]);
    };
    mapped_.insert(line);
    if (next != anchors.end() && next->first == i) {
      keep_distance_from(*next++);
      continue;
    }
    const std::size_t first_a = next != anchors.begin() ? (next - 1)->first + 1 : 0;
    const std::size_t first_b = next != anchors.begin() ? (next - 1)->second + 1 : 0;
    const auto [end_a, end_b] =
        next != anchors.end() ? *next : std::pair(of_a.lines.size(), of_b.lines.size());
    if (end_a - first_a == end_b - first_b) {
      keep_distance_from({i, first_b + i - first_a});
    } else {
      keep_distance_from(next != anchors.end() ? *next : anchors.back());
      keep_distance_from(next != anchors.begin() ? *(next - 1) : *next);
    }
  }
}

}  // namespace ptxstep
