#include "harness/compile/nvcc.hpp"

#include <algorithm>
#include <ranges>

#include "base/process.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "harness/compile/options.hpp"
#include "harness/compile/source_text.hpp"
#include "harness/toolkit/installations.hpp"

namespace ptxstep {
namespace {

/// Starts the name of a variable that holds an instantiation's address, which makes nvcc emit it.
constexpr std::string_view instantiation_prefix = "ptxstep_instantiation_";

/// The source's files in a temporary folder. They get names of ours, because theirs may be any
/// text.
class SourceFolder {
 public:
  explicit SourceFolder(const Source& source) : source_(source) {
    for (const SourceFile& header : source.headers) {
      write_file(path_of(header.name), text_for(header), 0600);
    }
    std::string text;
    for (const auto& [macro, value] : source.defines) {
      text += fmt::format("#undef {}\n#define {} {}\n", split(macro, '(').front(), macro,
                          without(value, "\n"));
    }
    for (const std::string& option : source.options) {
      if (const auto header = find_option({option}, "pre-include")) {
        text += fmt::format("#include \"{}\"\n", path_of(*header).string());
      }
    }
    text += text_for(source.main);
    for (std::size_t i = 0; i < source.instantiations.size(); ++i) {
      text += fmt::format("__device__ void* {}{} = (void*)&{};\n", instantiation_prefix, i,
                          source.instantiations[i]);
    }
    write_file(*this / "main.cu", text, 0600);
  }

  fs::path operator/(std::string_view name) const { return folder_ / std::string(name); }

 private:
  fs::path path_of(const std::string& header) const {
    const auto found = std::ranges::find(source_.headers, header, &SourceFile::name);
    return *this / fmt::format("header{}.h", found - source_.headers.begin());
  }

  std::string text_for(const SourceFile& file) const {
    return under_name_of(file, with_includes_replaced(file, [&](const std::string& header) {
                           return path_of(header).string();
                         }));
  }

  const Source& source_;
  TemporaryFolder folder_;
};

std::vector<std::string> nvcc_options(const Source& source, const std::string& target) {
  std::vector<std::string> options = source.options;
  // The pre-includes are in the main file, and nvcc lacks the others.
  for (const char* name : {"pre-include", "gpu-architecture", "device-as-default-execution-space",
                           "device-int128", "no-cache"}) {
    remove_option(options, name);
  }
  check_options_touch_no_files(options);
  if (!has_option(options, "device-debug")) {
    merge_options(options, {"--generate-line-info"});
  }
  options.insert(options.end(),
                 {"--gpu-architecture=" + target, "--expt-relaxed-constexpr", "--extended-lambda"});
  return options;
}

/// Returns the kernel that the PTX gives as the value of that instantiation's variable.
std::string instantiated_symbol(std::string_view ptx, std::size_t number) {
  const std::string marker = fmt::format(" {}{} = ", instantiation_prefix, number);
  const std::size_t at = ptx.find(marker);
  if (at == std::string_view::npos) {
    return {};
  }
  ptx.remove_prefix(at + marker.size());
  return std::string(ptx.substr(0, ptx.find(';')));
}

}  // namespace

std::optional<NvrtcResult> compile_with_nvcc(const Source& source, int architecture) {
  const std::optional<fs::path> nvcc = find_cuda_program("nvcc");
  if (!nvcc) {
    return std::nullopt;
  }
  const Progress progress("compiling with nvcc");
  const SourceFolder folder(source);
  const std::string target =
      find_option(source.options, "gpu-architecture").value_or(fmt::format("sm_{}", architecture));
  NvrtcResult result;
  const auto build = [&](const char* stage, std::string_view input, std::string_view output) {
    std::vector<std::string> words{*nvcc, stage, folder / input, "-o", folder / output};
    std::ranges::copy(nvcc_options(source, target), std::back_inserter(words));
    const CommandResult ran = run_command({.arguments = std::move(words)});
    result.log += ran.output + ran.errors;
    result.succeeded =
        ran.status.code == 0 && ran.status.signal == 0 && fs::exists(folder / output);
    return result.succeeded ? read_file(folder / output) : "";
  };
  result.ptx = build("--ptx", "main.cu", "main.ptx");
  if (result.succeeded && target.starts_with("sm_")) {
    result.cubin = build("--cubin", "main.ptx", "main.cubin");
  }
  for (std::size_t i = 0; i < source.instantiations.size(); ++i) {
    result.symbols.push_back(instantiated_symbol(result.ptx, i));
  }
  return result;
}

}  // namespace ptxstep
