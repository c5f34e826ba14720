#include "replay/vote/odd_result.hpp"

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "replay/diff/compare_launches.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep::vote {
namespace {

/// A stuck bit shows as the same bit in every element that differs.
void find_flipped_bits(const BufferReport& buffer, OddResult& result) {
  const KeptContents& contents = *buffer.contents;
  const Blob& right = contents.a.contents();
  const std::size_t width = size_of(component_type(buffer.typed.view.type));
  for (const std::uint64_t page : differing_pages(right, contents.b)) {
    const Bytes expected = right.read_page(page);
    Bytes found = contents.b.read_page(page);
    if (contents.translate) {
      contents.translate(expected, found);
    }
    for (std::size_t at = 0; at < expected.size(); ++at) {
      const std::size_t shift = 8 * (at % width);
      result.bits_set |= std::to_integer<std::uint64_t>(found[at] & ~expected[at]) << shift;
      result.bits_cleared |= std::to_integer<std::uint64_t>(expected[at] & ~found[at]) << shift;
    }
  }
}

std::optional<std::uint32_t> multiprocessor_of(const Dim3& block, const Dim3& grid,
                                               const fs::path& file) {
  if (std::error_code error; fs::file_size(file, error) != grid.volume() * sizeof(std::uint16_t)) {
    return std::nullopt;
  }
  std::uint16_t number = 0;
  File::open_for_reading(file).read_at(block_number(block, grid) * sizeof(number),
                                       std::as_writable_bytes(std::span(&number, 1)));
  return number;
}

}  // namespace

ComparedResults compare_results(const KeptResult& other, const KeptResult& odd,
                                const Tracing& tracing) {
  const Snapshot of_other(other.snapshot);
  const Snapshot of_odd(odd.snapshot);
  const RecordedLaunch a = of_other.at(other.launch);
  const RecordedLaunch b = of_odd.at(odd.launch);
  ComparedResults compared{
      .odd = {.snapshot = odd.snapshot, .other_snapshot = other.snapshot},
      .launch = compare_launches(
          odd.launch, {a.launch, a.outcome, of_other.origin().device, other_side_label},
          {b.launch, b.outcome, of_odd.origin().device, odd_side_label}, {.keeps_contents = true})};
  const std::vector<Finding>& findings = compared.launch.findings;
  if (findings.empty()) {
    return compared;
  }
  // What a device found wrong with the launch comes first, but may be the same on both sides.
  const auto difference = std::ranges::find(findings, FindingKind::Difference, &Finding::kind);
  Finding& finding = compared.odd.difference.emplace(
      difference != findings.end() ? *difference : findings.front());
  finding.message = without(finding.message, "; " + describe_causes(compared.launch.prior));
  for (const BufferReport& buffer : compared.launch.buffers) {
    if (buffer.contents && buffer.name == finding.buffer && buffer.comparison.first) {
      find_flipped_bits(buffer, compared.odd);
      break;
    }
  }
  const bool has_trace = b.outcome && b.outcome->trace && b.outcome->trace->problem.empty() &&
                         b.outcome->trace->is_repeatable;
  if (has_trace && tracing.locate && other.launch == odd.launch) {
    compared.odd.instruction = tracing.locate(of_other, of_odd, odd.launch);
  }
  if (const auto& step = compared.odd.instruction; step && step->block) {
    compared.odd.multiprocessor =
        multiprocessor_of(*step->block, b.launch.shape.grid, odd.multiprocessors);
  }
  return compared;
}

}  // namespace ptxstep::vote
