#include "replay/diff/printed_difference.hpp"

#include <algorithm>
#include <iterator>

#include "base/escape.hpp"
#include "base/text.hpp"
#include "replay/diff/printf_calls.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {
namespace {

/// What one side printed.
struct PrintedText {
  std::string text;              ///< As a snapshot stores it: valid UTF-8 only.
  std::optional<Digest> digest;  ///< Of all its lines, where that is known.
  bool is_cut = false;

  explicit PrintedText(const LaunchSide& side) {
    const Outcome& outcome = *side.outcome;
    const Digest held = digest_of_lines(outcome.printed);
    const std::size_t size = outcome.printed.size();
    text = Json::parse(dump_json(outcome.printed)).get<std::string>();
    if (outcome.printed_digest) {
      digest = outcome.printed_digest;
      is_cut = size >= max_saved_printed_bytes && digest != held;
    } else if (size >= max_saved_printed_bytes && !side.is_fresh) {
      is_cut = true;
    } else if (!contains(outcome.printed, "\uFFFD")) {
      digest = held;
    }
  }
};

std::vector<std::string_view> sorted_calls(const PrintedText& printed,
                                           const PrintfFormats& formats) {
  std::vector<std::string_view> calls = formats.split_calls(printed.text);
  if (printed.is_cut) {
    calls.pop_back();
  }
  std::ranges::sort(calls);
  return calls;
}

std::string describe_surplus(const std::vector<std::string_view>& calls, const std::string& label) {
  constexpr std::size_t longest_quotation = 80;
  std::string_view first = calls.front();
  first.remove_suffix(first.ends_with('\n') ? 1 : 0);
  return fmt::format("'{}{}'{} only in {}",
                     printable(escape_line_breaks(first.substr(0, longest_quotation))),
                     first.size() > longest_quotation ? "..." : "",
                     calls.size() == 1 ? "" : fmt::format(" and {} more", calls.size() - 1), label);
}

}  // namespace

PrintedComparison compare_printed(const LaunchSide& a, const LaunchSide& b) {
  if (!a.outcome->is_printed_known || !b.outcome->is_printed_known || a.launch.cut ||
      b.launch.cut || (a.outcome->printed.empty() && b.outcome->printed.empty())) {
    return {};
  }
  const PrintedText of_a(a);
  const PrintedText of_b(b);
  const bool has_same_lines = of_a.digest && of_a.digest == of_b.digest;
  if (has_same_lines && of_a.text == of_b.text) {
    return {};
  }
  PrintfFormats formats;
  formats.add_those_of(a.launch);
  formats.add_those_of(b.launch);
  if (has_same_lines && !formats.any_spans_lines()) {
    return {};
  }
  const std::vector<std::string_view> calls_a = sorted_calls(of_a, formats);
  const std::vector<std::string_view> calls_b = sorted_calls(of_b, formats);
  std::vector<std::string> parts;
  const auto add_surplus = [&](const auto& calls, const auto& others, const std::string& label) {
    std::vector<std::string_view> surplus;
    std::ranges::set_difference(calls, others, std::back_inserter(surplus));
    if (!surplus.empty()) {
      parts.push_back(describe_surplus(surplus, label));
    }
  };
  if (!of_b.is_cut) {
    add_surplus(calls_a, calls_b, a.label);
  }
  if (!of_a.is_cut) {
    add_surplus(calls_b, calls_a, b.label);
  }
  if (parts.empty() && of_a.digest && of_b.digest && !has_same_lines && formats.all_end_lines()) {
    parts.emplace_back("in a part that a snapshot does not hold");
  }
  if (!parts.empty()) {
    return {Finding{.message = "what it printed differs: " + join(parts, ", and ")}};
  }
  return {.problem = of_a.is_cut || of_b.is_cut ? "it printed more than the 1 MiB that a snapshot "
                                                  "holds, and the rest could not be compared"
                                                : ""};
}

}  // namespace ptxstep
