#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "harness/device/device.hpp"

namespace ptxstep {

/// A `ptxas` program that the user has named.
class Ptxas {
 public:
  /// A bare name is looked up on PATH. Throws InputError if it cannot be run.
  explicit Ptxas(fs::path program);

  const fs::path& path() const { return program_; }
  /// Such as "12.6.85". Empty if `ptxas --version` gives none.
  const std::string& version() const { return version_; }

  /// A cubin for a GPU of that architecture. Throws UnsupportedError with what ptxas printed.
  Blob assemble(const std::string& ptx, int architecture, const AssemblyOptions& options) const;

 private:
  fs::path program_;
  std::string version_;
};

/// If `log` says that an assembler refused the PTX's `.version`, returns the PTX marked with the
/// newest version it accepts. The assembler still refuses instructions that are too new for it.
std::optional<std::string> with_accepted_version(std::string ptx, std::string_view log);

/// If the PTX targets a newer GPU, as a library's often does, returns it with `.target` lowered.
std::optional<std::string> with_older_target(std::string ptx, int architecture);

}  // namespace ptxstep
