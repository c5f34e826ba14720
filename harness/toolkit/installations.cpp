#include "harness/toolkit/installations.hpp"

#include <algorithm>
#include <cstring>
#include <functional>

#include "base/process.hpp"
#include "base/shared_library.hpp"
#include "base/text.hpp"

namespace ptxstep {
namespace {

/// The entries of `folder` whose names start with `prefix`, the highest version first.
std::vector<fs::path> entries_starting(const fs::path& folder, std::string_view prefix) {
  std::vector<fs::path> entries;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
    if (entry.path().filename().string().starts_with(prefix)) {
      entries.push_back(entry.path());
    }
  }
  std::ranges::sort(entries, [](const fs::path& a, const fs::path& b) {
    return ::strverscmp(a.c_str(), b.c_str()) > 0;
  });
  return entries;
}

void add_if_folder(std::vector<fs::path>& folders, const fs::path& folder) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  if (!error && fs::is_directory(real, error) && std::ranges::count(folders, real) == 0) {
    folders.push_back(real);
  }
}

Installation installation_from(const std::vector<fs::path>& roots) {
  Installation installation;
  for (const fs::path& root : roots) {
    for (const char* folder : {"lib64", "lib", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"}) {
      add_if_folder(installation.library_folders, root / folder);
    }
    add_if_folder(installation.include_folders, root / "include");
    add_if_folder(installation.include_folders, root / "include/cccl");
  }
  return installation;
}

/// From CUDA 13 the wheels share one folder, nvidia/cu13. Before that each has its own.
void add_wheels(std::vector<Installation>& found, const fs::path& packages) {
  for (const fs::path& shared : entries_starting(packages / "nvidia", "cu1")) {
    found.push_back(installation_from({shared}));
  }
  const auto separate = entries_starting(packages / "nvidia", "cuda_");
  if (!separate.empty()) {
    found.push_back(installation_from(separate));
  }
}

std::vector<fs::path> search_prefixes() {
  if (const auto only = environment_variable("PTXSTEP_CUDA_ROOT")) {
    return {*only};
  }
  std::vector<fs::path> prefixes;
  for (const char* name : {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto value = environment_variable(name)) {
      add_if_folder(prefixes, *value);
    }
  }
  add_if_folder(prefixes, own_folder() / "cuda");
  // The Python environment that holds ptxstep counts even if not activated. /usr is added last.
  if (const auto own = own_prefix(); own && *own != "/usr") {
    add_if_folder(prefixes, *own);
  }
  if (const auto nvcc = find_on_path("nvcc")) {
    add_if_folder(prefixes, fs::weakly_canonical(*nvcc).parent_path().parent_path());
  }
  const std::string library_path = environment_variable("LD_LIBRARY_PATH").value_or("");
  for (const std::string_view folder : split(library_path, ':')) {
    if (!folder.empty()) {
      add_if_folder(prefixes, fs::path(folder) / "..");
    }
  }
  add_if_folder(prefixes, "/usr/local/cuda");
  for (const fs::path& versioned : entries_starting("/usr/local", "cuda-")) {
    add_if_folder(prefixes, versioned);
  }
  for (const char* prefix : {"/opt/cuda", "/usr"}) {
    add_if_folder(prefixes, prefix);
  }
  return prefixes;
}

/// Starting Python is slow, so this is asked only when nothing else has what is needed.
std::vector<Installation> installations_known_to_python() {
  std::vector<Installation> found;
  if (environment_variable("PTXSTEP_CUDA_ROOT") || !find_on_path("python3")) {
    return found;
  }
  const CommandResult listed =
      run_command({.arguments = {"python3", "-c", "import sys; print(*sys.path, sep='\\n')"}});
  for (const std::string_view folder : split(listed.output, '\n')) {
    if (!folder.empty()) {
      add_wheels(found, folder);
    }
  }
  return found;
}

/// The first installation that `accept` takes.
std::optional<Installation> first_installation(
    const std::function<bool(const Installation&)>& accept) {
  for (const auto find : {find_installations, installations_known_to_python}) {
    for (const Installation& installation : find()) {
      if (accept(installation)) {
        return installation;
      }
    }
  }
  return std::nullopt;
}

/// The first of these files, whose paths are from an installation's folder of libraries.
std::optional<fs::path> find_beside_libraries(const std::vector<fs::path>& files) {
  std::optional<fs::path> found;
  first_installation([&](const Installation& each) {
    for (const fs::path& folder : each.library_folders) {
      for (const fs::path& file : files) {
        std::error_code missing;
        if (fs::is_regular_file(folder / file, missing)) {
          found = (folder / file).lexically_normal();
          return true;
        }
      }
    }
    return false;
  });
  return found;
}

/// Returns the driver's CUDA version, if it is 12 or later, without initialising the driver.
std::optional<int> cuda_of_driver() {
  try {
    const SharedLibrary library("libcuda.so.1");
    int version = 0;
    library.require<int(int*)>("cuDriverGetVersion")(&version);
    return version >= 12000 ? std::optional(version) : std::nullopt;
  } catch (const SystemError&) {
    return std::nullopt;
  }
}

}  // namespace

std::optional<fs::path> Installation::find_library(std::string_view name,
                                                   std::optional<int> major) const {
  const std::string stem = fmt::format("lib{}.so.", name);
  for (const fs::path& folder : library_folders) {
    for (const fs::path& file : entries_starting(folder, stem)) {
      const auto version = parse_unsigned(file.filename().string().substr(stem.size()));
      if (version && (!major || std::cmp_equal(*version, *major))) {
        return file;
      }
    }
  }
  return std::nullopt;
}

std::optional<fs::path> Installation::find_header(std::string_view name) const {
  for (const fs::path& folder : include_folders) {
    std::error_code unreadable;
    if (fs::is_regular_file(folder / name, unreadable)) {
      return folder / name;
    }
  }
  return std::nullopt;
}

std::optional<int> Installation::header_version() const {
  const auto header = find_header("cuda_runtime_api.h");
  if (!header) {
    return std::nullopt;
  }
  constexpr std::string_view marker = "#define CUDART_VERSION";
  const std::string text = read_file(*header);
  const std::size_t at = text.find(marker);
  if (at == std::string::npos) {
    return std::nullopt;
  }
  const std::size_t start = at + marker.size();
  const auto version = parse_unsigned(trim(text.substr(start, text.find('\n', at) - start)));
  return version ? std::optional(static_cast<int>(*version)) : std::nullopt;
}

std::vector<Installation> installations_under(const fs::path& prefix) {
  std::vector<fs::path> roots = entries_starting(prefix / "targets", "");
  roots.push_back(prefix);
  roots.push_back(prefix / "extras/CUPTI");
  std::vector<Installation> found{installation_from(roots)};
  add_wheels(found, prefix);
  for (const fs::path& python : entries_starting(prefix / "lib", "python3")) {
    add_wheels(found, python / "site-packages");
    add_wheels(found, python / "dist-packages");
  }
  return found;
}

std::vector<Installation> find_installations() {
  std::vector<Installation> found;
  for (const fs::path& prefix : search_prefixes()) {
    std::ranges::move(installations_under(prefix), std::back_inserter(found));
  }
  return found;
}

std::optional<fs::path> find_cuda_library(std::string_view name, std::optional<int> major) {
  const auto owner = first_installation(
      [&](const Installation& each) { return each.find_library(name, major).has_value(); });
  return owner ? owner->find_library(name, major) : std::nullopt;
}

std::vector<fs::path> find_cuda_libraries(std::string_view name) {
  std::vector<fs::path> libraries;
  first_installation([&](const Installation& each) {
    std::error_code missing;
    const fs::path real = fs::canonical(each.find_library(name).value_or(""), missing);
    if (!missing && std::ranges::count(libraries, real) == 0) {
      libraries.push_back(real);
    }
    return false;
  });
  return libraries;
}

fs::path find_cupti(int driver_cuda) {
  std::optional<fs::path> found = driver_cuda == 0 ? find_cuda_library("cupti") : std::nullopt;
  constexpr int oldest_major = 12;
  for (int major = driver_cuda / 1000; major >= oldest_major && !found; --major) {
    found = find_cuda_library("cupti", major);
  }
  if (!found) {
    throw SystemError(
        "capturing needs CUPTI, and no libcupti was found{}; install the CUDA toolkit, or run `{}`",
        driver_cuda == 0 ? "" : " for CUDA " + cuda_version_text(driver_cuda) + " or older",
        pip_command_for({"cupti"}, driver_cuda));
  }
  return *found;
}

fs::path find_sanitizer(int driver_cuda) {
  const auto found = find_beside_libraries({"libsanitizer-public.so",
                                            "../compute-sanitizer/libsanitizer-public.so",
                                            "../../../compute-sanitizer/libsanitizer-public.so",
                                            "../../sanitizer_api/lib/libsanitizer-public.so"});
  if (!found) {
    throw SystemError(
        "watching machine code needs NVIDIA's Sanitizer API, and no libsanitizer-public.so was "
        "found; install the CUDA toolkit, or run `{}`",
        pip_command_for({"sanitizer-api"}, driver_cuda));
  }
  return *found;
}

std::optional<fs::path> find_cuda_program(std::string_view name) {
  const auto on_path = find_on_path(name);
  return on_path
             ? on_path
             : find_beside_libraries({fs::path("../bin") / name, fs::path("../../../bin") / name});
}

std::vector<fs::path> find_include_folders(const fs::path& library, int cuda_version) {
  const auto is_complete = [&](const Installation& each) {
    return each.header_version().value_or(0) / 1000 == cuda_version / 1000 &&
           each.find_header("crt/mma.h") && each.find_header("cub/cub.cuh");
  };
  const auto holds_library = [&](const Installation& each) {
    return std::ranges::count(each.library_folders, library.parent_path()) != 0;
  };
  // A framework's wheels hold NVRTC and only some of the headers, so a whole toolkit comes first.
  std::optional<Installation> chosen = first_installation(holds_library);
  if (!chosen || !is_complete(*chosen)) {
    if (auto complete = first_installation(is_complete)) {
      chosen = std::move(complete);
    }
  }
  return chosen ? chosen->include_folders : std::vector<fs::path>{};
}

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string pip_command_for(const std::vector<std::string>& parts, int cuda_version) {
  const int newest = cuda_version != 0 ? cuda_version : cuda_of_driver().value_or(13000);
  const bool is_before_13 = newest < 13000;
  const auto prefix = own_prefix();
  std::string command =
      prefix && fs::exists(*prefix / "pyvenv.cfg") && fs::exists(*prefix / "bin/pip")
          ? (*prefix / "bin/pip").string()
          : "pip";
  if (contains(command, " ")) {
    command = "'" + command + "'";
  }
  command += " install";
  for (const std::string& part : parts) {
    command += fmt::format(" nvidia-cuda-{}{}'<{}'", is_before_13 && part == "crt" ? "nvcc" : part,
                           is_before_13 ? "-cu12" : "", cuda_version_text(newest + 10));
  }
  return command;
}

}  // namespace ptxstep
