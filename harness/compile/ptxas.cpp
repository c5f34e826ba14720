#include "harness/compile/ptxas.hpp"

#include <utility>
#include <vector>

#include <unistd.h>

#include "base/process.hpp"
#include "base/text.hpp"
#include "ptx/container/elf.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep {
namespace {

/// The digits and dots that follow `marker`.
std::string_view version_after(std::string_view text, std::string_view marker) {
  const std::size_t at = text.find(marker);
  if (at == std::string_view::npos) {
    return {};
  }
  text.remove_prefix(at + marker.size());
  return text.substr(0, text.find_first_not_of("0123456789."));
}

/// Returns what ptxas printed. Throws UnsupportedError if it fails or takes too long.
std::string run_ptxas(std::vector<std::string> words, int seconds) {
  const File log = File::anonymous();
  Process process(
      {.arguments = std::move(words),
       .descriptors = {{STDOUT_FILENO, log.descriptor()}, {STDERR_FILENO, log.descriptor()}}});
  if (!process.ends_within(seconds)) {
    throw UnsupportedError("it did not end within {} s", seconds);
  }
  const ExitStatus status = process.wait();
  std::string printed(trim(log.text_from(0)));
  if (status.signal != 0 || (status.code != 0 && printed.empty())) {
    throw UnsupportedError("it ended with {}", to_string(status));
  }
  if (status.code != 0) {
    throw UnsupportedError(printed);
  }
  return printed;
}

/// Builds -arch from a number and a fixed suffix, so that no text of the PTX becomes an argument.
std::string ptxas_target(const std::string& ptx, int architecture) {
  const auto header = ptx::read_header(ptx);
  const bool is_specific = header && header->architecture() == architecture &&
                           (header->target.ends_with('a') || header->target.ends_with('f'));
  return fmt::format("-arch=sm_{}{}", architecture, is_specific ? "a" : "");
}

}  // namespace

Ptxas::Ptxas(fs::path program) : program_(std::move(program)) {
  constexpr int max_seconds = 30;
  try {
    version_ = version_after(run_ptxas({program_, "--version"}, max_seconds), ", V");
  } catch (const UnsupportedError& error) {
    throw InputError("{}: it does not answer --version as ptxas does: {}", program_.string(),
                     excerpt(error.what()));
  }
}

Blob Ptxas::assemble(const std::string& ptx, int architecture,
                     const AssemblyOptions& options) const {
  constexpr int max_seconds = 600;
  const TemporaryFolder folder;
  const fs::path input = folder / "kernel.ptx";
  const fs::path output = folder / "kernel.cubin";
  write_file(input, ptx, 0600);
  std::vector<std::string> words{program_, ptxas_target(ptx, architecture),
                                 fmt::format("-O{}", options.level)};
  if (options.max_registers != 0) {
    words.push_back(fmt::format("--maxrregcount={}", options.max_registers));
  }
  words.insert(words.end(), {"-o", output, input});
  try {
    run_ptxas(std::move(words), max_seconds);
  } catch (const UnsupportedError& error) {
    throw UnsupportedError(without(error.what(), folder.path().string() + "/"));
  }
  const std::string cubin = fs::exists(output) ? read_file(output) : "";
  if (!ptx::is_cuda_elf(bytes_of(cubin))) {
    throw UnsupportedError("it wrote no cubin");
  }
  return Blob::from_bytes(bytes_of(cubin));
}

std::optional<std::string> with_accepted_version(std::string ptx, std::string_view log) {
  const std::string_view refused = version_after(log, "Unsupported .version ");
  const std::string_view accepted = version_after(log, "current version is '");
  const std::string directive = fmt::format(".version {}", refused);
  const std::size_t at = ptx.find(directive);
  if (refused.empty() || accepted.empty() || at == std::string::npos) {
    return std::nullopt;
  }
  ptx.replace(at, directive.size(), fmt::format(".version {}", accepted));
  return ptx;
}

std::optional<std::string> with_older_target(std::string ptx, int architecture) {
  const auto header = ptx::read_header(ptx);
  if (!header || header->architecture() <= architecture) {
    return std::nullopt;
  }
  const std::size_t at = ptx.find(header->target, ptx.find(".target"));
  ptx.replace(at, header->target.size(), fmt::format("sm_{}", architecture));
  return ptx;
}

}  // namespace ptxstep
