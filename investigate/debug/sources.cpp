#include "investigate/debug/sources.hpp"

#include "base/text.hpp"

namespace ptxstep::debug {
namespace {

std::string_view last_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::vector<std::string> listing_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n')) {
    lines.emplace_back(line.substr(0, line.find_last_not_of(" \t\r") + 1));
  }
  if (!lines.empty() && lines.back().empty()) {
    lines.pop_back();
  }
  return lines;
}

Listing listing_for(const std::string& name, const Code& code,
                    const std::vector<SourceFile>& given) {
  for (const SourceFile& file : given) {
    if (last_name(file.name) == last_name(name)) {
      return {name, listing_lines(file.text)};
    }
  }
  if (const auto listing = std::ranges::find(code.listings, name, &SourceFile::name);
      listing != code.listings.end()) {
    return {name, listing_lines(listing->text)};
  }
  if (!code.source) {
    return {name, {}};
  }
  const auto header = std::ranges::find(code.source->headers, name, &SourceFile::name);
  const SourceFile& file = header != code.source->headers.end() ? *header : code.source->main;
  return {name, listing_lines(file.name == name ? file.text : "")};
}

}  // namespace

Sources::Sources(const Code& code, const CodeMap& map, const std::vector<SourceFile>& given)
    : ptx_{code.name, listing_lines(code.ptx_text())},
      defines_(code.source ? code.source->defines : Defines{}) {
  const auto& names = map.kernel().source_files;
  for (const MappedInstruction& instruction : map.instructions()) {
    for (const SourcePlace& place : instruction.places) {
      if (!files_.contains(place.file)) {
        const std::string name = names.contains(place.file) ? names.at(place.file) : "?";
        files_[place.file] = listing_for(without(name, virtual_source_folder), code, given);
      }
    }
  }
}

std::uint64_t Sources::find_file(std::string_view name) const {
  std::vector<std::string> known;
  std::vector<std::uint64_t> matches;
  for (const auto& [number, file] : files_) {
    if (file.name == name) {
      return number;
    }
    if (file.name.ends_with(fmt::format("/{}", name)) || name.ends_with("/" + file.name)) {
      matches.push_back(number);
    }
    known.push_back(file.name);
  }
  if (matches.size() != 1) {
    throw InputError("the kernel has code from {} file called '{}'; {}",
                     matches.empty() ? "no" : "more than one", name,
                     known.empty() ? "it was compiled without line information"
                                   : "its files are " + join_at_most(known, ", ", 10));
  }
  return matches.front();
}

std::string Sources::describe(const SourcePlace& place) const {
  return fmt::format("{}:{}", last_name(files_.at(place.file).name), place.line);
}

}  // namespace ptxstep::debug
