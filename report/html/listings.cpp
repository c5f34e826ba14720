#include "report/html/listings.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "report/html/budget.hpp"
#include "snapshot/model/source_lines.hpp"

namespace ptxstep::html {

/// A place that a finding names. A line of 0 is not known.
struct Listings::Mark {
  std::string_view role;  ///< "here", "other" or "step".
  std::string file;
  std::uint32_t line = 0;
  std::uint32_t ptx_line = 0;
};

namespace {

/// The role of each marked line. A line with several marks keeps the first.
using LineRoles = std::map<std::uint32_t, std::string_view>;

/// Each line is its number, its text, and its role if it has one.
Json listing_json(const std::string& name, const std::vector<std::string_view>& lines,
                  const LineRoles& roles, std::uint32_t reach) {
  constexpr std::size_t longest_line = 300;
  constexpr std::uint32_t reach_of_a_step = 2;
  std::set<std::uint64_t> numbers;
  for (const auto& [line, role] : roles) {
    const std::uint64_t own = role == "step" ? std::min(reach, reach_of_a_step) : reach;
    for (std::uint64_t number = line > own ? line - own : 1;
         number <= line + own && std::max<std::uint64_t>(number, line) <= lines.size(); ++number) {
      numbers.insert(number);
    }
  }
  Json listed = Json::array();
  for (const std::uint64_t number : numbers) {
    const std::string_view text = lines[number - 1];
    Json line = Json::array(
        {number, clipped(text.substr(0, text.find_last_not_of(" \t\r") + 1), longest_line)});
    if (const auto role = roles.find(static_cast<std::uint32_t>(number)); role != roles.end()) {
      line.push_back(role->second);
    }
    listed.push_back(std::move(line));
  }
  return {{"name", clipped(name, longest_line)}, {"lines", std::move(listed)}};
}

std::vector<std::string_view> lines_to_list(std::string_view text) {
  return split(text.ends_with('\n') ? text.substr(0, text.size() - 1) : text, '\n');
}

}  // namespace

const std::vector<std::string_view>& Listings::ptx_lines_of(
    const std::shared_ptr<const Code>& code) {
  constexpr std::size_t max_recent = 4;
  if (!recent_.contains(code.get())) {
    if (recent_.size() == max_recent) {
      recent_.clear();
    }
    PtxText& ptx = recent_[code.get()] = {.owner = code, .text = code->ptx_text()};
    ptx.lines = lines_to_list(ptx.text);
  }
  return recent_.at(code.get()).lines;
}

Json Listings::code_json(const std::shared_ptr<const Code>& code, const std::vector<Mark>& marks,
                         std::uint32_t reach) {
  std::vector<std::string> files;
  std::map<std::string, LineRoles> in_source;
  LineRoles in_ptx;
  for (const Mark& mark : marks) {
    if (mark.ptx_line != 0) {
      in_ptx.emplace(mark.ptx_line, mark.role);
    }
    // A step inside the toolkit's headers is not worth a listing with no text.
    if (mark.line != 0 && (mark.role != "step" || source_file_named(*code, mark.file) != nullptr)) {
      if (!in_source.contains(mark.file)) {
        files.push_back(mark.file);
      }
      in_source[mark.file].emplace(mark.line, mark.role);
    }
  }
  Json json{{"sources", Json::array()}, {"has_line", marks.front().line != 0}};
  for (const std::string& file : files) {
    const SourceFile* source = source_file_named(*code, file);
    json["sources"].push_back(listing_json(
        file, source != nullptr ? lines_to_list(source->text) : std::vector<std::string_view>{},
        in_source[file], reach));
  }
  if (code->has_ptx() && !in_ptx.empty()) {
    json["ptx"] = listing_json("PTX", ptx_lines_of(code), in_ptx, reach);
  }
  return json;
}

Json Listings::around(const Finding& finding, const LaunchCode& code, std::uint32_t reach) {
  Json all = Json::array();
  if (!code.first || (!finding.line && !finding.ptx_line)) {
    return all;
  }
  const auto mark_of = [&](std::string_view role, const Step& step) {
    return Mark{role, step.file.empty() ? finding.file : step.file, step.line.value_or(0),
                step.ptx_line};
  };
  std::vector<Mark> marks{
      {"here", finding.file, finding.line.value_or(0), finding.ptx_line.value_or(0)}};
  const bool has_two_codes =
      finding.sides.size() == 2 && code.second &&
      (code.first->ptx != code.second->ptx || code.first->source != code.second->source);
  if (!has_two_codes) {
    for (const SideOfStep& side : finding.sides) {
      marks.push_back(mark_of("other", side.step));
    }
    if (const auto& other = finding.other) {
      marks.push_back({"other", other->file.empty() ? finding.file : other->file,
                       other->line.value_or(0), other->ptx_line.value_or(0)});
    }
  }
  for (const Step& step : finding.steps) {
    marks.push_back(mark_of("step", step));
  }
  if (!has_two_codes) {
    const bool is_in_first = code.of(finding) == code.first.get();
    all.push_back(code_json(is_in_first ? code.first : code.second, marks, reach));
    return all;
  }
  const std::size_t placed = finding.sides[0].step.ptx_line == finding.ptx_line ? 0 : 1;
  for (const std::size_t i : {0U, 1U}) {
    const SideOfStep& side = finding.sides[i];
    if (side.step.ptx_line != 0) {
      Json json = code_json(i == 0 ? code.first : code.second,
                            i == placed ? marks : std::vector{mark_of("here", side.step)}, reach);
      json["side"] = with_clipped_strings(side.label);
      json["has_steps"] = i == placed;
      all.push_back(std::move(json));
    }
  }
  return all;
}

}  // namespace ptxstep::html
