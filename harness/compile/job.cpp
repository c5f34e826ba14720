#include "harness/compile/job.hpp"

#include <algorithm>
#include <ranges>

#include "base/text.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/compile/macro_includes.hpp"
#include "harness/compile/options.hpp"
#include "harness/compile/source_text.hpp"
#include "harness/compile/standard_headers.hpp"
#include "harness/toolkit/installations.hpp"

namespace ptxstep {
namespace {

constexpr std::string_view defines_header_name = "ptxstep_defines.h";

std::string text_for_nvrtc(const SourceFile& file, std::size_t number,
                           const std::set<std::string>& aliases) {
  const std::string text = with_includes_replaced(
      file, [](const std::string& header) { return std::string(virtual_source_folder) + header; });
  return under_name_of(file, with_include_questions(text, number, aliases));
}

bool is_spelt_out(const Source& source, const std::string& header) {
  const auto includes_it = [&](const SourceFile& file) {
    return std::ranges::count(std::views::values(file.includes), header) != 0;
  };
  return includes_it(source.main) || std::ranges::any_of(source.headers, includes_it);
}

std::string architecture_option(const Nvrtc& nvrtc, int architecture) {
  const int wanted = architecture == 0 ? default_architecture : architecture;
  const std::vector<int> known = nvrtc.architectures();
  if (std::ranges::count(known, wanted) != 0) {
    return fmt::format("--gpu-architecture=sm_{}", wanted);
  }
  if (known.empty() || wanted < known.front()) {
    throw UnsupportedError("NVRTC {} cannot compile for sm_{}; an older toolkit can",
                           cuda_version_text(nvrtc.version()), wanted);
  }
  // NVRTC does not know this GPU, so it makes PTX for an older one and the driver compiles that.
  return fmt::format("--gpu-architecture=compute_{}",
                     *std::prev(std::ranges::lower_bound(known, wanted)));
}

/// NVRTC reads its built-in header first, and a -D of a name such as T or x would break it. So only
/// macros that could be meant for that header are passed with -D.
bool configures_builtin_header(std::string_view macro) {
  return macro.starts_with("__") || macro.starts_with("CUDA_") || macro.starts_with("CUDART_") ||
         macro == "NDEBUG";
}

void add_defines(NvrtcJob& job, const Defines& defines) {
  std::string text(include_question_macros());
  for (const auto& [macro, value] : defines) {
    if (configures_builtin_header(macro)) {
      job.options.push_back(fmt::format("-D{}={}", macro, value));
      continue;
    }
    std::string definition = fmt::format("{} {}", macro, value);
    std::ranges::replace(definition, '\n', ' ');
    text += fmt::format("#undef {}\n#define {}\n\n", split(macro, '(').front(), definition);
  }
  job.headers.push_back({std::string(defines_header_name), text});
  job.options.insert(job.options.begin(), fmt::format("--pre-include={}", defines_header_name));
}

/// NVRTC searches only its toolkit's folders, so only an absolute path or ".." leads elsewhere.
bool can_leave_the_toolkit(std::string_view path) {
  return path.starts_with('/') || contains(path, "..");
}

}  // namespace

std::optional<std::string> missing_header(const std::string& log) {
  constexpr std::string_view marker = "open source file \"";
  const std::size_t at = log.find(marker);
  if (at == std::string::npos) {
    return std::nullopt;
  }
  const std::size_t start = at + marker.size();
  return log.substr(start, log.find('"', start) - start);
}

NvrtcJob JobBuilder::job() const {
  const std::set<std::string> aliases = has_include_aliases(source_);
  NvrtcJob job{.main = {std::string(virtual_source_folder) + source_.main.name,
                        text_for_nvrtc(source_.main, 0, aliases)},
               .options = source_.options,
               .name_expressions = source_.instantiations,
               .may_read_other_files = may_read_other_files()};
  for (const SourceFile& header : source_.headers) {
    const std::string_view prefix = is_spelt_out(source_, header.name) ? virtual_source_folder : "";
    job.headers.push_back({std::string(prefix) + header.name,
                           text_for_nvrtc(header, job.headers.size() + 1, aliases)});
  }
  for (const SourceFile& header : source_.headers) {
    if (std::ranges::count(source_.options, "--pre-include=" + header.name) != 0 &&
        is_spelt_out(source_, header.name)) {
      job.headers.push_back(
          {header.name, fmt::format("#include \"{}{}\"\n", virtual_source_folder, header.name)});
    }
  }
  for (const SourceFile& header : standard_headers()) {
    if (std::ranges::count(job.headers, header.name, &SourceFile::name) == 0) {
      job.headers.push_back(header);
    }
  }
  job.headers.insert(job.headers.end(), answers_.begin(), answers_.end());
  if (!has_option(job.options, "gpu-architecture")) {
    job.options.push_back(architecture_option(nvrtc_, architecture_));
  }
  if (!has_option(job.options, "device-debug")) {
    merge_options(job.options, {"--generate-line-info"});
  }
  // With a driver present, NVRTC keeps its own cache. In 13.0 that cache answers a build with
  // --ftz=true with the cubin of a build without it.
  constexpr int first_version_with_cache = 12090;
  if (nvrtc_.version() >= first_version_with_cache) {
    merge_options(job.options, {"--no-cache"});
  }

  add_defines(job, source_.defines);
  job.options.insert(job.options.begin(), fmt::format("--pre-include={}", prelude_header_name));
  for (const fs::path& folder : nvrtc_.include_folders()) {
    job.options.push_back("-I" + folder.string());
  }
  return job;
}

bool JobBuilder::may_read_other_files() const {
  std::set<std::string_view> held;
  bool includes_one = false;
  const auto read = [&](const SourceFile& file) {
    held.insert(file.name);
    for (const auto& [spelling, header] : file.includes) {
      held.insert(spelling);
    }
    includes_one = includes_one || contains(file.text, "include_next") ||
                   std::ranges::any_of(find_includes(file.text), [&](const IncludeMention& each) {
                     return can_leave_the_toolkit(each.name) && !file.includes.contains(each.name);
                   });
  };
  read(source_.main);
  std::ranges::for_each(source_.headers, read);
  const auto is_other_file = [&](std::string_view path) {
    return can_leave_the_toolkit(path) && !held.contains(path);
  };
  // The toolkit's headers are not rewritten, and some include what a macro names.
  const auto names_one = [&](const std::string& value) {
    return value.size() > 2 && (value.front() == '"' || value.front() == '<') &&
           is_other_file(std::string_view(value).substr(1, value.size() - 2));
  };
  const auto reads_one = [&](const std::string& option) {
    const auto pre_include = find_option({option}, "pre-include");
    return pre_include ? is_other_file(*pre_include) : !touches_no_files(option);
  };
  return leaves_a_path_to_nvrtc_ || includes_one ||
         std::ranges::any_of(std::views::values(source_.defines), names_one) ||
         std::ranges::any_of(source_.options, reads_one);
}

bool JobBuilder::learn_from(const std::string& log) {
  const std::optional<IncludeQuestion> question = find_include_question(log);
  if (!question) {
    // A toolkit header may include one of the user's headers.
    const auto missing = missing_header(log);
    return missing && collector_ != nullptr && collector_->add_by_name(source_, *missing);
  }
  if (question->file > source_.headers.size() ||
      std::ranges::count(answers_, question->name, &SourceFile::name) != 0) {
    return false;
  }
  const std::string header = question->header();
  if (collector_ != nullptr && !header.empty()) {
    collector_->add_include(source_, question->file, header);
  }
  const SourceFile& asker =
      question->file == 0 ? source_.main : source_.headers[question->file - 1];
  const auto known = asker.includes.find(header);
  const auto found = known != asker.includes.end() ? std::optional(known->second) : std::nullopt;
  leaves_a_path_to_nvrtc_ = leaves_a_path_to_nvrtc_ || (!found && can_leave_the_toolkit(header));
  std::ranges::move(answer_include_question(*question, name_for_compiler(asker), found),
                    std::back_inserter(answers_));
  return true;
}

}  // namespace ptxstep
