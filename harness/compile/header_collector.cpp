#include "harness/compile/header_collector.hpp"

#include <algorithm>

#include "harness/compile/source_text.hpp"
#include "harness/data/text_file.hpp"

namespace ptxstep {
namespace {

bool holds_header(const Source& source, const std::string& name) {
  return std::ranges::count(source.headers, name, &SourceFile::name) != 0;
}

}  // namespace

HeaderCollector::HeaderCollector(const fs::path& main_folder, std::vector<fs::path> include_folders)
    : main_folder_(fs::weakly_canonical(fs::absolute(main_folder / "."))),
      include_folders_(std::move(include_folders)) {}

void HeaderCollector::collect(Source& source, const std::vector<std::string>& pre_includes) const {
  for (const std::string& header : pre_includes) {
    add_by_name(source, header);
    source.options.push_back("--pre-include=" + header);
  }
  source.main.includes = add_includes_of(source, source.main.text, main_folder_, 0);
}

bool HeaderCollector::add_by_name(Source& source, const std::string& name) const {
  const auto path = resolve(name, &main_folder_);
  if (!path || holds_header(source, name)) {
    return false;
  }
  add_header(source, name, *path, 1);
  return true;
}

void HeaderCollector::add_include(Source& source, std::size_t file,
                                  const std::string& spelling) const {
  const auto includer =
      file == 0 ? std::nullopt : resolve(source.headers[file - 1].name, &main_folder_);
  const fs::path folder = includer ? includer->parent_path() : main_folder_;
  auto path = resolve(spelling, &folder);
  path = path ? path : resolve(spelling, &main_folder_);
  if (!path) {
    return;
  }
  const std::string name = path->lexically_relative(main_folder_);
  if (!holds_header(source, name)) {
    add_header(source, name, *path, 1);
  }
  (file == 0 ? source.main : source.headers[file - 1]).includes[spelling] = name;
}

std::optional<fs::path> HeaderCollector::resolve(const std::string& name,
                                                 const fs::path* own_folder) const {
  std::vector<fs::path> folders = include_folders_;
  if (own_folder) {
    folders.insert(folders.begin(), *own_folder);
  }
  for (const fs::path& folder : folders) {
    std::error_code unreadable;
    if (fs::is_regular_file(folder / name, unreadable)) {
      return fs::canonical(folder / name);
    }
  }
  return std::nullopt;
}

std::map<std::string, std::string> HeaderCollector::add_includes_of(Source& source,
                                                                    const std::string& text,
                                                                    const fs::path& folder,
                                                                    int depth) const {
  std::map<std::string, std::string> includes;
  for (const IncludeMention& mention : find_includes(text)) {
    const bool searches_own_folder = mention.quoted || mention.name.starts_with('/');
    if (const auto path = resolve(mention.name, searches_own_folder ? &folder : nullptr)) {
      const std::string name = path->lexically_relative(main_folder_);
      includes[mention.name] = name;
      if (!holds_header(source, name)) {
        add_header(source, name, *path, depth + 1);
      }
    }
  }
  return includes;
}

void HeaderCollector::add_header(Source& source, const std::string& name, const fs::path& path,
                                 int depth) const {
  if (constexpr int deepest = 1000; depth > deepest) {
    throw InputError("{}: headers include one another deeper than the limit of {}", path.string(),
                     deepest);
  }
  const std::string text = read_text_file(path, max_source_bytes);
  // The header is listed before its own includes are followed, which ends include cycles.
  const std::size_t index = source.headers.size();
  source.headers.push_back({name, text});
  auto includes = add_includes_of(source, text, path.parent_path(), depth);
  source.headers[index].includes = std::move(includes);
}

}  // namespace ptxstep
