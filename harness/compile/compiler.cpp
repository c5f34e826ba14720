#include "harness/compile/compiler.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/compile/compile_cache.hpp"
#include "harness/compile/job.hpp"
#include "harness/compile/nvcc.hpp"
#include "harness/compile/options.hpp"
#include "harness/data/text_file.hpp"
#include "harness/toolkit/installations.hpp"
#include "ptx/container/image.hpp"
#include "ptx/link/link.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

/// "file:line" of the first error in a log whose lines read "file(line): error: …".
std::string first_error_place(const std::string& log, const std::string& fallback) {
  for (const std::string_view line : split(log, '\n')) {
    const std::size_t close = std::min(line.find("): error"), line.find("): catastrophic error"));
    const std::size_t open = line.rfind('(', close);
    if (close != std::string_view::npos && open != std::string_view::npos) {
      return fmt::format("{}:{}", line.substr(0, open), line.substr(open + 1, close - open - 1));
    }
  }
  return fallback;
}

bool has_host_code(const std::string& log) {
  return contains(log, "considered a host function") || contains(log, "host functions are not") ||
         contains(log, "host variables are not");
}

/// nvcc includes the C and C++ libraries' headers for limits and mathematics unasked.
bool lacks_a_name(const std::string& log) {
  return contains(log, "\" is undefined") || contains(log, "namespace \"std\" has no member") ||
         contains(log, "name followed by \"::\"");
}

/// Whether NVRTC's failure may be due to something that only a host compiler has.
bool may_need_nvcc(const Source& source, const std::string& log) {
  return has_host_code(log) || lacks_a_name(log) || missing_header(log) ||
         contains(source.main.text, "<<<") || contains(source.main.text, "main(");
}

std::string compile_hint(const std::string& log) {
  if (has_host_code(log)) {
    return "\nNVRTC compiles device code only, and nvcc, which takes whole programs, was not "
           "found. "
           "Install it, or put the host code inside `#ifndef __CUDACC_RTC__`.";
  }
  if (missing_header(log)) {
    return "\nAdd the header's folder with the option -I. `ptxstep doctor` shows which of the "
           "toolkit's headers were found.";
  }
  return {};
}

NvrtcResult without_virtual_folder(NvrtcResult result) {
  result.log = without(result.log, virtual_source_folder);
  result.ptx = without(result.ptx, virtual_source_folder);
  return result;
}

CachedResult compile_finding_headers(const Nvrtc& nvrtc, Source& source, int architecture,
                                     const HeaderCollector* collector) {
  JobBuilder builder(nvrtc, source, architecture, collector);
  while (true) {
    CachedResult attempt = compile_cached(nvrtc, builder.job());
    if (attempt.result.succeeded || !builder.learn_from(attempt.result.log)) {
      attempt.result = without_virtual_folder(std::move(attempt.result));
      return attempt;
    }
  }
}

bool failed_on_a_name(const NvrtcResult& result) {
  return !result.succeeded && first_error_place(result.log, "").starts_with("__nv_name_map");
}

Compiled load_cuda_source(const CodeRequest& request, int architecture) {
  const SortedOptions sorted = sort_options(request.options, request.options_folder);
  Source source{
      .main = {request.path.filename(),
               request.text ? *request.text : read_text_file(request.path, max_source_bytes)},
      .defines = request.defines};
  sorted.apply_to(source);
  for (const std::string& wanted : request.kernels) {
    const std::string kernel = parse_kernel_name(wanted).qualified;
    if (kernel.ends_with('>') && std::ranges::count(source.instantiations, kernel) == 0) {
      source.instantiations.push_back(kernel);
    }
  }
  const fs::path folder = request.path.parent_path();
  const HeaderCollector collector(folder.empty() ? "." : folder, sorted.include_folders);
  collector.collect(source, sorted.pre_includes);
  return compile_source(std::move(source), architecture, &collector);
}

std::vector<std::string> ptx_in_link_inputs(const std::vector<ByteSpan>& inputs, int architecture) {
  std::vector<std::string> units;
  for (const ByteSpan input : inputs) {
    try {
      std::ranges::move(ptx::ptx_in(input, architecture), std::back_inserter(units));
    } catch (const InputError&) {
      // The linked image still runs on a GPU, and the kernel may not need this unit.
      continue;
    }
  }
  return units;
}

/// If `kernel` is empty, returns PTX for all of the image's kernels.
std::optional<std::string> ptx_for_kernel(ByteSpan image, int architecture,
                                          std::string_view kernel) {
  const std::vector<std::string> units = ptx::ptx_in(image, architecture);
  if (units.empty()) {
    return std::nullopt;
  }
  if (ptx::image_kind(image) == ptx::ImageKind::Ptx || (kernel.empty() && units.size() == 1)) {
    return units.front();
  }
  if (!kernel.empty()) {
    return ptx::link_for_kernel(units, kernel);
  }
  try {
    return ptx::link_all(units);
  } catch (const InputError&) {
    // A failure to link the PTX is not fatal, since the image still runs on a GPU.
    return units.front();
  }
}

}  // namespace

Compiled compile_source(Source source, int architecture, const HeaderCollector* collector,
                        const Nvrtc* compiler) {
  const Nvrtc& nvrtc = compiler != nullptr ? *compiler : Nvrtc::get();
  Compiled compiled;
  CachedResult attempt = compile_finding_headers(nvrtc, source, architecture, collector);
  if (failed_on_a_name(attempt.result)) {
    // Keep the instantiations that work, so that the caller can say which kernels do exist.
    for (const std::string& name : std::exchange(source.instantiations, {})) {
      source.instantiations.push_back(name);
      const NvrtcResult trial =
          compile_finding_headers(nvrtc, source, architecture, collector).result;
      if (failed_on_a_name(trial)) {
        const std::string_view first_line = split(trial.log, '\n').front();
        compiled.refusals[name] = trim(first_line.substr(first_line.find(':') + 1));
        source.instantiations.pop_back();
      }
    }
    attempt = compile_finding_headers(nvrtc, source, architecture, collector);
  }

  NvrtcResult& result = attempt.result;
  std::string compiler_name = "NVRTC " + cuda_version_text(nvrtc.version());
  if (!result.succeeded && compiler == nullptr && may_need_nvcc(source, result.log)) {
    if (auto built =
            compile_with_nvcc(source, architecture != 0 ? architecture : default_architecture)) {
      // If neither knows a header, NVRTC says so more plainly. Any other error is nvcc's to tell.
      if (built->succeeded || !missing_header(result.log) || contains(built->log, "): error")) {
        result = without_virtual_folder(std::move(*built));
        compiler_name = "nvcc";
      }
    }
  }
  if (!result.succeeded) {
    throw InputError("{}: it does not compile:\n{}{}",
                     first_error_place(result.log, source.main.name), trim(result.log),
                     compile_hint(result.log));
  }
  if (result.ptx.empty()) {
    throw InputError("{}: with these options NVRTC makes no PTX", source.main.name);
  }
  for (std::size_t i = 0; i < source.instantiations.size(); ++i) {
    compiled.symbols[source.instantiations[i]] = result.symbols.at(i);
  }
  compiled.warnings = trim(result.log);
  compiled.was_cached = attempt.was_cached;
  compiled.code =
      std::make_shared<const Code>(Code{.name = source.main.name,
                                        .binary = Blob::from_bytes(bytes_of(result.cubin)),
                                        .ptx = Blob::from_bytes(bytes_of(result.ptx)),
                                        .source = source,
                                        .compiler = compiler_name});
  return compiled;
}

Code code_from_image(std::string name, ByteSpan image, int architecture, std::string_view kernel,
                     const std::vector<ByteSpan>& link_inputs) {
  Code code{.name = std::move(name)};
  if (ptx::image_kind(image) != ptx::ImageKind::Ptx) {
    code.binary = Blob::from_bytes(image);
  }
  // Prefer the link inputs' PTX: the PTX that a cubin embeds has lost its source lines.
  std::optional<std::string> text;
  if (!link_inputs.empty() && !ptx::image_holds(image, ptx::ImageKind::Ptx)) {
    text = ptx::link_for_kernel(ptx_in_link_inputs(link_inputs, architecture), kernel);
  }
  text = text ? text : ptx_for_kernel(image, architecture, kernel);
  if (text) {
    code.ptx = Blob::from_bytes(bytes_of(*text));
  }
  return code;
}

bool is_cuda_source(const fs::path& path) {
  const std::string extension = to_lower(path.extension().string());
  return extension != ".ptx" && extension != ".cubin" && extension != ".fatbin";
}

Compiled load_code(const CodeRequest& request, int architecture) {
  if (request.text || is_cuda_source(request.path)) {
    return load_cuda_source(request, architecture);
  }
  const std::string path = request.path.string();
  if (!request.defines.empty() || !request.options.empty()) {
    throw InputError("{}: it is already compiled, so defines and options cannot apply to it", path);
  }
  Code code{.name = request.path.filename()};
  if (to_lower(request.path.extension().string()) == ".ptx") {
    code.ptx = Blob::from_bytes(bytes_of(read_text_file(request.path)));
    if (!code.has_ptx()) {
      throw InputError("{}: it is empty", path);
    }
    return {.code = std::make_shared<const Code>(std::move(code))};
  }
  const std::string image = read_file(request.path);
  const ptx::ImageKind kind = ptx::image_kind(bytes_of(image));
  if (kind != ptx::ImageKind::Cubin && kind != ptx::ImageKind::Fatbin) {
    throw InputError("{}: it does not start as a cubin or a fatbin does", path);
  }
  try {
    code = code_from_image(code.name, bytes_of(image),
                           architecture == 0 ? default_architecture : architecture, "");
  } catch (const InputError& error) {
    throw InputError("{}: {}", path, error.what());
  }
  return {.code = std::make_shared<const Code>(std::move(code))};
}

}  // namespace ptxstep
