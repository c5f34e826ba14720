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
  /// Such as "12.6.85". Empty if it does not say.
  const std::string& version() const { return version_; }

  /// A cubin for a GPU of that architecture. Throws UnsupportedError with what ptxas printed.
  Blob assemble(const std::string& ptx, int architecture, const AssemblyOptions& options) const;

 private:
  fs::path program_;
  std::string version_;
};

/// If `log` is an assembler's refusal of the PTX's `.version`, the same PTX marked with the newest
/// version that it takes. It still refuses any instruction that is really too new for it.
std::optional<std::string> with_accepted_version(std::string ptx, std::string_view log);

/// If the PTX is for a newer GPU, as libraries' often is, the same PTX marked as being for this
/// one.
std::optional<std::string> with_older_target(std::string ptx, int architecture);

}  // namespace ptxstep
