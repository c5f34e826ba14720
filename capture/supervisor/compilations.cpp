#include "capture/supervisor/compilations.hpp"

#include "capture/protocol/compilation_fields.hpp"
#include "harness/compile/header_collector.hpp"
#include "harness/compile/options.hpp"
#include "ptx/container/image.hpp"

namespace ptxstep {
namespace {

using CompilationFields = std::map<CompilationField, std::vector<std::string>>;

/// Empty if the file was cut short, as by a full disk.
CompilationFields read_compilation(const fs::path& path) {
  const std::string text = read_file(path);
  constexpr std::size_t head_size = 2 * sizeof(std::uint64_t);
  CompilationFields fields;
  for (std::string_view rest = text; !rest.empty();) {
    const std::uint64_t size =
        rest.size() < head_size ? 0 : load<std::uint64_t>(bytes_of(rest), sizeof(std::uint64_t));
    if (!fits_within(head_size, size, rest.size())) {
      return {};
    }
    fields[static_cast<CompilationField>(load<int>(bytes_of(rest)))].emplace_back(
        rest.substr(head_size, size));
    rest.remove_prefix(head_size + size);
  }
  return fields;
}

Source source_from(CompilationFields& fields) {
  const std::vector<std::string>& names = fields[CompilationField::FileName];
  const std::vector<std::string>& texts = fields[CompilationField::FileText];
  const fs::path main = names.at(0);
  Source source{.main = {main.filename(), texts.at(0)},
                .instantiations = fields[CompilationField::Instantiation]};
  for (std::size_t i = 1; i < names.size(); ++i) {
    source.headers.push_back({names[i], texts.at(i)});
  }
  SortedOptions options = sort_options(fields[CompilationField::Option], ".");
  // Drop the toolkit's include folders, since the toolkit that rebuilds the source has its own.
  std::erase_if(options.include_folders, [](const fs::path& folder) {
    std::error_code unreadable;
    return fs::exists(folder / "cuda_runtime.h", unreadable) ||
           fs::exists(folder / "../cuda_runtime.h", unreadable);
  });
  remove_option(options.passed_on, "no-source-include");
  options.apply_to(source);
  HeaderCollector(main.has_parent_path() ? main.parent_path() : ".", options.include_folders)
      .collect(source, options.pre_includes);
  return source;
}

}  // namespace

void Compilations::complete(Code& code, ByteSpan image) {
  for (const auto& entry : fs::directory_iterator(folder_)) {
    if (entry.path().filename().string().starts_with(finished_compilation_stem) &&
        seen_.insert(entry).second) {
      CompilationFields fields = read_compilation(entry);
      for (const CompilationField kind : {CompilationField::Ptx, CompilationField::Cubin}) {
        for (const std::string& output : fields[kind]) {
          by_output_[digest_of(ptx::image_at(output.c_str()))] = entry;
        }
      }
    }
  }
  const auto found = by_output_.empty() ? by_output_.end() : by_output_.find(digest_of(image));
  if (found == by_output_.end()) {
    return;
  }
  CompilationFields fields = read_compilation(found->second);
  code.source = source_from(fields);
  code.name = code.source->main.name;
  code.compiler = "the program's NVRTC";
  for (const std::string& text : fields[CompilationField::Ptx]) {
    code.ptx = Blob::from_bytes(ptx::image_at(text.c_str()));
  }
}

}  // namespace ptxstep
