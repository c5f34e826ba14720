#include "harness/compile/nvrtc.hpp"

#include <memory>

#include <nvrtc.h>

#include "base/progress.hpp"
#include "harness/toolkit/installations.hpp"

#define PTXSTEP_NVRTC(function) library_.require<decltype(function)>(#function)

namespace ptxstep {
namespace {

fs::path locate_nvrtc() {
  if (const auto named = environment_variable("PTXSTEP_NVRTC")) {
    return fs::absolute(*named);
  }
  if (const auto found = find_cuda_library("nvrtc")) {
    return *found;
  }
  throw SystemError(
      "compiling CUDA C++ needs NVRTC, and libnvrtc was not found. Install the CUDA toolkit, or "
      "set PTXSTEP_CUDA_ROOT to where it is, or run\n  {}",
      pip_command_for({"nvrtc", "runtime", "crt", "cccl"}));
}

fs::path nvrtc_under(const fs::path& folder) {
  std::vector<Installation> places = installations_under(folder);
  places.push_back({.library_folders = {folder}});
  for (const Installation& place : places) {
    if (const auto library = place.find_library("nvrtc")) {
      return fs::canonical(*library);
    }
  }
  throw InputError("the folder holds no libnvrtc.so");
}

std::vector<const char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& text : strings) {
    pointers.push_back(text.c_str());
  }
  return pointers;
}

std::string program_output(nvrtcProgram program, decltype(&nvrtcGetPTXSize) get_size,
                           decltype(&nvrtcGetPTX) get) {
  std::size_t size = 0;
  if (get_size(program, &size) != NVRTC_SUCCESS || size == 0) {
    return {};
  }
  std::string output(size, '\0');
  get(program, output.data());
  return output;
}

std::string up_to_nul(const std::string& text) { return text.substr(0, text.find('\0')); }

}  // namespace

const Nvrtc& Nvrtc::get() {
  static const Nvrtc nvrtc(locate_nvrtc());
  return nvrtc;
}

Nvrtc Nvrtc::at(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  if (error) {
    throw InputError("{}: {}", path.string(), error.message());
  }
  try {
    Nvrtc nvrtc(fs::is_directory(real) ? nvrtc_under(real) : real);
    // NVRTC is often installed without headers, and most headers of another version work with it.
    if (nvrtc.include_folders_.empty() && find_cuda_library("nvrtc")) {
      nvrtc.include_folders_ = get().include_folders_;
    }
    return nvrtc;
  } catch (const Error& failure) {
    throw InputError("{}: it is not a usable NVRTC: {}", path.string(), failure.what());
  }
}

Nvrtc::Nvrtc(const fs::path& path) : library_(path), path_(path) {
  int major = 0;
  int minor = 0;
  PTXSTEP_NVRTC(nvrtcVersion)(&major, &minor);
  version_ = major * 1000 + minor * 10;
  include_folders_ = find_include_folders(path_, version_);
  // NVRTC opens its builtins library by a bare name, which the loader cannot find in pip's folders.
  const fs::path builtins =
      path_.parent_path() / ("libnvrtc-builtins.so." + cuda_version_text(version_));
  if (fs::exists(builtins)) {
    const SharedLibrary preloaded(builtins);
  }
}

std::vector<int> Nvrtc::architectures() const {
  int count = 0;
  PTXSTEP_NVRTC(nvrtcGetNumSupportedArchs)(&count);
  std::vector<int> architectures(static_cast<std::size_t>(count));
  PTXSTEP_NVRTC(nvrtcGetSupportedArchs)(architectures.data());
  return architectures;
}

NvrtcResult Nvrtc::compile(const NvrtcJob& job) const {
  std::vector<const char*> header_texts;
  std::vector<const char*> header_names;
  for (const SourceFile& header : job.headers) {
    header_texts.push_back(header.text.c_str());
    header_names.push_back(header.name.c_str());
  }
  nvrtcProgram program = nullptr;
  nvrtcResult status = PTXSTEP_NVRTC(nvrtcCreateProgram)(
      &program, job.main.text.c_str(), job.main.name.c_str(), static_cast<int>(job.headers.size()),
      header_texts.data(), header_names.data());
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, PTXSTEP_NVRTC(nvrtcDestroyProgram));
  for (const std::string& expression : job.name_expressions) {
    PTXSTEP_NVRTC(nvrtcAddNameExpression)(program, expression.c_str());
  }
  if (status == NVRTC_SUCCESS) {
    const Progress progress("compiling");
    status = PTXSTEP_NVRTC(nvrtcCompileProgram)(program, static_cast<int>(job.options.size()),
                                                c_strings(job.options).data());
  }

  NvrtcResult result{.succeeded = status == NVRTC_SUCCESS};
  result.log = up_to_nul(program_output(program, PTXSTEP_NVRTC(nvrtcGetProgramLogSize),
                                        PTXSTEP_NVRTC(nvrtcGetProgramLog)));
  if (!result.succeeded) {
    if (result.log.empty()) {
      result.log = PTXSTEP_NVRTC(nvrtcGetErrorString)(status);
    }
    return result;
  }
  result.ptx = up_to_nul(
      program_output(program, PTXSTEP_NVRTC(nvrtcGetPTXSize), PTXSTEP_NVRTC(nvrtcGetPTX)));
  result.cubin =
      program_output(program, PTXSTEP_NVRTC(nvrtcGetCUBINSize), PTXSTEP_NVRTC(nvrtcGetCUBIN));
  for (const std::string& expression : job.name_expressions) {
    const char* symbol = "";
    PTXSTEP_NVRTC(nvrtcGetLoweredName)(program, expression.c_str(), &symbol);
    result.symbols.emplace_back(symbol);
  }
  return result;
}

}  // namespace ptxstep
