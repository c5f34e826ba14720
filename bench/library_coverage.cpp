// Parses all the PTX inside some libraries, and says how many of their kernels the CPU can run.
//
//     cmake --build build --target library_coverage
//     build/bench/library_coverage /usr/local/cuda/lib64/libcu{blas,blasLt,sparse,solver}.so

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>
#include <thread>

#include <elf.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "ptx/container/fatbin.hpp"
#include "ptx/exec/executor.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep {
namespace {

Bytes read_part(const File& file, std::uint64_t offset, std::uint64_t size) {
  if (!fits_within(offset, size, file.size())) {
    throw InputError("{}: it is not a whole ELF file", file.path().string());
  }
  Bytes bytes(size);
  file.read_at(offset, bytes);
  return bytes;
}

/// The section of a host library in which its fatbins lie end to end.
Bytes read_fatbins(const fs::path& library) {
  const File file = File::open_for_reading(library);
  const auto header = load<Elf64_Ehdr>(read_part(file, 0, sizeof(Elf64_Ehdr)));
  const auto section = [&](std::uint64_t i) {
    const std::uint64_t at = header.e_shoff + i * sizeof(Elf64_Shdr);
    return load<Elf64_Shdr>(read_part(file, at, sizeof(Elf64_Shdr)));
  };
  const Elf64_Shdr names = section(header.e_shstrndx);
  constexpr std::string_view wanted{".nv_fatbin\0", 11};
  for (std::uint64_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr each = section(i);
    if (text_of(read_part(file, names.sh_offset + each.sh_name, wanted.size())) == wanted) {
      return read_part(file, each.sh_offset, each.sh_size);
    }
  }
  throw InputError("{}: it has no .nv_fatbin section", library.string());
}

/// An error without its place or operands, so that like ones are counted together.
std::string reason_in(std::string_view message) {
  const std::size_t quote = message.find('\'');
  const std::size_t cause = message.find("': ");
  if (cause == std::string_view::npos) {
    return std::string(message.substr(message.find(": ") + 2));
  }
  std::string_view text = message.substr(quote + 1);
  if (text.starts_with('@')) {
    text.remove_prefix(text.find(' ') + 1);
  }
  return fmt::format("{}{}", text.substr(0, text.find_first_of(" .'")), message.substr(cause + 1));
}

class Survey {
 public:
  void add_module(std::string text) {
    const std::uint64_t size = text.size();
    std::optional<ptx::Module> module;
    try {
      module = ptx::parse_module(std::move(text), "module");
    } catch (const Error& error) {
      const std::scoped_lock lock(mutex_);
      unparsed_.emplace_back(error.what());
      return;
    }
    for (const ptx::Function& function : module->functions) {
      if (function.is_kernel && function.is_defined()) {
        add_kernel(*module, function.name);
      }
    }
    const std::scoped_lock lock(mutex_);
    ++modules_;
    bytes_ += size;
  }

  void print(const fs::path& library) const {
    constexpr std::size_t max_reasons = 10;
    fmt::print("{}: parsed {} of {} ({}); {} of their {} can run ({:.2f}%)\n",
               library.filename().string(), modules_,
               counted(modules_ + unparsed_.size(), "PTX module"), format_size(bytes_), runnable_,
               counted(kernels_, "kernel"),
               100.0 * static_cast<double>(runnable_) /
                   static_cast<double>(std::max<std::uint64_t>(kernels_, 1)));
    std::vector<std::pair<std::uint64_t, std::string>> ranked;
    ranked.reserve(reasons_.size());
    for (const auto& [reason, count] : reasons_) {
      ranked.emplace_back(count, reason);
    }
    std::ranges::sort(ranked, std::greater{});
    ranked.resize(std::min(ranked.size(), max_reasons));
    for (const auto& [count, reason] : ranked) {
      fmt::print("{:8}  {}\n", count, reason);
    }
    if (!unparsed_.empty()) {
      fmt::print("  not parsed: {}\n", join_at_most(unparsed_, "\n    ", max_reasons));
    }
    std::fflush(stdout);
  }

 private:
  void add_kernel(const ptx::Module& module, std::string_view name) {
    std::optional<std::string> reason;
    try {
      const ptx::Program program(module, name);
    } catch (const Error& error) {
      reason = reason_in(error.what());
    }
    const std::scoped_lock lock(mutex_);
    ++kernels_;
    ++(reason ? reasons_[*reason] : runnable_);
  }

  std::mutex mutex_;
  std::uint64_t modules_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t kernels_ = 0;
  std::uint64_t runnable_ = 0;
  std::map<std::string, std::uint64_t> reasons_;  // The first that each kernel meets.
  std::vector<std::string> unparsed_;
};

void survey_library(const fs::path& library) {
  const Bytes fatbins = read_fatbins(library);
  const std::vector<ptx::FatbinEntry> entries = ptx::fatbin_entries(fatbins);
  Survey survey;
  parallel_for(entries.size(), std::thread::hardware_concurrency(), [&](std::size_t i) {
    if (entries[i].kind == ptx::ImageKind::Ptx) {
      survey.add_module(std::string(text_of(ptx::extract(fatbins, entries[i]))));
    }
  });
  survey.print(library);
}

}  // namespace
}  // namespace ptxstep

int main(int count, char** words) {
  if (count < 2) {
    std::fputs("usage: library_coverage LIBRARY.so...\n", stderr);
    return 2;
  }
  try {
    for (int i = 1; i < count; ++i) {
      ptxstep::survey_library(words[i]);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "library_coverage: %s\n", error.what());
    return 2;
  }
  return 0;
}
