#include "harness/compile/compile_cache.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include <sys/stat.h>

#include "base/text.hpp"
#include "harness/compile/macro_includes.hpp"
#include "harness/toolkit/installations.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t cache_budget = gib;

std::string file_stamp(const fs::path& path) {
  struct stat status{};
  ::stat(path.c_str(), &status);
  return fmt::format("{} {} {}.{}", path.string(), status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

/// Changes whenever the compiler or any header of its toolkit does.
Digest toolkit_stamp(const Nvrtc& nvrtc) {
  const fs::path builtins =
      nvrtc.path().parent_path() / ("libnvrtc-builtins.so." + cuda_version_text(nvrtc.version()));
  std::vector<std::string> stamps{file_stamp(nvrtc.path()), file_stamp(builtins)};
  for (const fs::path& folder : nvrtc.include_folders()) {
    std::error_code unreadable;
    for (const auto& entry : fs::recursive_directory_iterator(
             folder, fs::directory_options::skip_permission_denied, unreadable)) {
      stamps.push_back(file_stamp(entry.path()));
    }
  }
  std::ranges::sort(stamps);
  return digest_of(bytes_of(join(stamps, "\n")));
}

Digest remembered_toolkit_stamp(const Nvrtc& nvrtc) {
  static std::mutex mutex;
  static std::map<fs::path, Digest> stamps;
  const std::scoped_lock lock(mutex);
  if (!stamps.contains(nvrtc.path())) {
    stamps.emplace(nvrtc.path(), toolkit_stamp(nvrtc));
  }
  return stamps.at(nvrtc.path());
}

Digest cache_key(const Nvrtc& nvrtc, const NvrtcJob& job) {
  const Digest toolkit = remembered_toolkit_stamp(nvrtc);
  DigestBuilder key;
  key.add("ptxstep compile cache 2").add(to_string(toolkit)).add(job.main.name).add(job.main.text);
  key.add(fmt::format("{} {}", job.headers.size(), job.options.size()));
  for (const SourceFile& header : job.headers) {
    key.add(header.name).add(header.text);
  }
  for (const auto* list : {&job.options, &job.name_expressions}) {
    for (const std::string& text : *list) {
      key.add(text);
    }
  }
  return key.finish();
}

/// An entry is the digest of its body, then the body: each field after its length and a newline. An
/// entry with no PTX records a failed compilation.
std::string encode_entry(const NvrtcResult& result) {
  std::vector<std::string> fields{result.log, result.ptx, result.cubin};
  fields.insert(fields.end(), result.symbols.begin(), result.symbols.end());
  std::string body;
  for (const std::string& field : fields) {
    body += fmt::format("{}\n{}", field.size(), field);
  }
  return to_string(digest_of(bytes_of(body))) + body;
}

std::optional<NvrtcResult> decode_entry(std::string_view entry) {
  if (entry.size() < 32 ||
      parse_digest(entry.substr(0, 32)) != digest_of(bytes_of(entry.substr(32)))) {
    return std::nullopt;
  }
  std::vector<std::string> fields;
  for (entry.remove_prefix(32); !entry.empty();) {
    const std::size_t newline = entry.find('\n');
    const auto size = parse_unsigned(entry.substr(0, newline));
    if (newline == std::string_view::npos || !size ||
        !fits_within(newline + 1, *size, entry.size())) {
      return std::nullopt;
    }
    fields.emplace_back(entry.substr(newline + 1, *size));
    entry.remove_prefix(newline + 1 + *size);
  }
  if (fields.size() < 3) {
    return std::nullopt;
  }
  return NvrtcResult{
      !fields[1].empty(), fields[0], fields[1], fields[2], {fields.begin() + 3, fields.end()}};
}

/// Removes the least recently used entries until the rest fit the budget.
void trim_cache(const fs::path& folder) {
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() == ".nvrtc") {
      entries.emplace_back(entry.last_write_time(), entry.path());
    }
  }
  std::ranges::sort(entries, std::greater{});
  std::uint64_t kept = 0;
  for (const auto& [time, path] : entries) {
    kept += fs::file_size(path);
    if (kept > cache_budget) {
      fs::remove(path);
    }
  }
}

std::optional<NvrtcResult> read_entry(const fs::path& path) {
  try {
    auto result = decode_entry(read_file(path));
    std::error_code read_only;
    fs::last_write_time(path, fs::file_time_type::clock::now(), read_only);
    return result;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool write_entry(const fs::path& path, const NvrtcResult& result) {
  try {
    fs::create_directories(path.parent_path());
    write_file(path, encode_entry(result), 0600);
    trim_cache(path.parent_path());
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

bool reads_the_clock(const SourceFile& file) {
  return contains(file.text, "__TIME") || contains(file.text, "__DATE__");
}

}  // namespace

std::optional<fs::path> compile_cache_folder() {
  if (environment_variable("PTXSTEP_NO_CACHE")) {
    return std::nullopt;
  }
  if (const auto named = environment_variable("PTXSTEP_CACHE_DIR")) {
    return *named;
  }
  if (const auto caches = environment_variable("XDG_CACHE_HOME")) {
    return fs::path(*caches) / "ptxstep";
  }
  if (const auto home = environment_variable("HOME")) {
    return fs::path(*home) / ".cache/ptxstep";
  }
  return std::nullopt;
}

CachedResult compile_cached(const Nvrtc& nvrtc, const NvrtcJob& job) {
  const auto folder = compile_cache_folder();
  if (!folder || job.may_read_other_files || reads_the_clock(job.main) ||
      std::ranges::any_of(job.headers, reads_the_clock)) {
    return {nvrtc.compile(job)};
  }
  const fs::path path = *folder / (to_string(cache_key(nvrtc, job)) + ".nvrtc");
  if (auto cached = read_entry(path)) {
    return {std::move(*cached), true};
  }
  NvrtcResult result = nvrtc.compile(job);
  if (result.succeeded ? !result.ptx.empty() : find_include_question(result.log).has_value()) {
    write_entry(path, result);
  }
  return {std::move(result)};
}

}  // namespace ptxstep
