#include "investigate/step/source_pair.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "base/text.hpp"
#include "investigate/step/places.hpp"

namespace ptxstep {
namespace {

using LinesByFile = std::map<std::string, std::set<std::uint32_t>>;

LinesByFile users_lines_of(const ptx::TracedKernel& kernel) {
  LinesByFile lines;
  for (const ptx::TraceSite& site : kernel.sites()) {
    if (site.origin.line != 0 && !site.origin.in_toolkit) {
      lines[file_of(kernel, site.origin)].insert(site.origin.line);
    }
  }
  return lines;
}

/// A snapshot may be untrusted, so a file is used only if it looks like the kernel's source.
std::optional<SourceFile> read_named_source(const fs::path& path,
                                            const std::set<std::uint32_t>& lines) {
  constexpr std::uint64_t largest = 4 * mib;
  std::error_code error;
  if (!is_among(path.extension().string(), {".py", ".cu", ".cuh", ".h", ".hpp", ".cpp"}) ||
      !fs::is_regular_file(path, error)) {
    return std::nullopt;
  }
  try {
    const SourceFile file{.name = path.string(), .text = read_file(path, largest)};
    const Statements statements = split_statements({&file, 1});
    const auto holds_code = [&](std::uint32_t line) {
      return std::ranges::any_of(statements, [&](const auto& each) { return each.spans(line); });
    };
    // Triton attributes a few instructions to a comment's line, so not every line must hold code.
    const auto fitting = static_cast<std::size_t>(std::ranges::count_if(lines, holds_code));
    return 5 * fitting >= 4 * lines.size() ? std::optional(file) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<SourceFile> source_files_of(const Code& code, const LinesByFile& own,
                                        const LinesByFile& others) {
  std::vector<SourceFile> files;
  if (code.source) {
    files.push_back(code.source->main);
    std::ranges::copy(code.source->headers, std::back_inserter(files));
    return files;
  }
  for (const auto& [path, lines] : own) {
    // A file on disk that both sides name can be the source of only one of them.
    if (const auto kept = std::ranges::find(code.listings, path, &SourceFile::name);
        kept != code.listings.end()) {
      files.push_back(*kept);
    } else if (auto file = others.contains(path) ? std::nullopt : read_named_source(path, lines)) {
      files.push_back(std::move(*file));
    }
  }
  return files;
}

/// If the other side's main file includes this side's, adds a main file with only that #include, so
/// that the two versions of the included file correspond.
void wrap_if_included(std::vector<SourceFile>& own, const std::vector<SourceFile>& others) {
  const std::string name = own.front().name;
  for (const auto& [spelling, header] : others.front().includes) {
    if (header == name && name != others.front().name) {
      own.insert(own.begin(), {.name = others.front().name,
                               .text = fmt::format("#include \"{}\"\n", spelling),
                               .includes = {{spelling, header}}});
      return;
    }
  }
}

}  // namespace

SourcePair::SourcePair(const Inquiry& inquiry)
    : is_recorded(inquiry.a.launch.code->source && inquiry.b.launch.code->source) {
  const LinesByFile lines_a = users_lines_of(*inquiry.kernel_of(inquiry.a));
  const LinesByFile lines_b = users_lines_of(*inquiry.kernel_of(inquiry.b));
  std::vector<SourceFile> of_a = source_files_of(*inquiry.a.launch.code, lines_a, lines_b);
  std::vector<SourceFile> of_b = source_files_of(*inquiry.b.launch.code, lines_b, lines_a);
  if (is_recorded) {
    wrap_if_included(of_a, of_b);
    wrap_if_included(of_b, of_a);
  }
  for (const SourceFile& file : of_a) {
    auto other = std::ranges::find_if(of_b, [&](const SourceFile& each) {
      return is_recorded ? each.name == file.name
                         : fs::path(each.name).filename() == fs::path(file.name).filename();
    });
    if (is_recorded ? a.empty() : other == of_b.end() && of_a.size() == 1) {
      other = of_b.begin();
    }
    if (other != of_b.end()) {
      a.push_back(file);
      b.push_back(*other);
      of_b.erase(other);
    } else if (is_recorded) {
      a.push_back(file);
      b.push_back({.name = file.name});
    }
  }
  for (const SourceFile& file : is_recorded ? of_b : std::vector<SourceFile>{}) {
    a.push_back({.name = file.name});
    b.push_back(file);
  }
}

SourceLine SourcePair::place_of(const SourceDiff& diff, const SourceChange& change,
                                bool in_b) const {
  const Statement& own = in_b ? diff.b()[*change.b] : diff.a()[*change.a];
  auto token = own.tokens.begin();
  if (change.a && change.b) {
    const Statement& other = in_b ? diff.a()[*change.a] : diff.b()[*change.b];
    token =
        std::ranges::mismatch(own.tokens, other.tokens, {}, &SourceToken::text, &SourceToken::text)
            .in1;
  }
  return {in_b, (in_b ? b : a)[own.file].name,
          (token != own.tokens.end() ? *token : own.tokens.front()).line};
}

bool SourcePair::may_hide_changes(const SourceDiff& diff) const {
  if (is_recorded) {
    return false;
  }
  std::set<std::string> undefined;
  for (const Statement& statement : diff.b()) {
    const auto is_quoted = [](const SourceToken& token) { return token.text.starts_with('"'); };
    if (statement.is_python) {
      continue;
    }
    if (statement.is_directive() && statement.names().contains("include") &&
        std::ranges::any_of(statement.tokens, is_quoted)) {
      return true;
    }
    undefined.merge(statement.names());
  }
  for (const Statement& statement : diff.b()) {
    const bool defines =
        statement.is_directive() || statement.assignment() != statement.tokens.size();
    for (const std::string& name : defines ? statement.written_names() : std::set<std::string>{}) {
      undefined.erase(name);
    }
  }
  // A macro may have come from -D.
  return std::ranges::any_of(undefined, [](const std::string& name) {
    return std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
  });
}

bool SourcePair::covers(const Statement& statement, const SourceLine& place) const {
  const std::string& name = (place.is_in_b ? b : a)[statement.file].name;
  return statement.spans(place.line) && (place.file == name || place.file.ends_with("/" + name));
}

std::string SourcePair::text_at(const SourceLine& place) const {
  const std::vector<SourceFile>& files = place.is_in_b ? b : a;
  const auto file = std::ranges::find(files, place.file, &SourceFile::name);
  return is_recorded && file != files.end() ? source_line(*file, place.line) : "";
}

}  // namespace ptxstep
