#include "cli/common/snapshot_operand.hpp"

#include <iostream>

#include "base/escape.hpp"
#include "base/text.hpp"
#include "harness/open_device.hpp"
#include "replay/run/run_spec.hpp"
#include "snapshot/format/format.hpp"

namespace ptxstep {
namespace {

/// A snapshot's snapshot.json is not a spec. Opening it as a snapshot tells the user to give the
/// folder instead.
bool is_spec_file(const fs::path& path) {
  std::error_code error;
  return has_spec_extension(path) && !fs::is_directory(path, error) &&
         !(path.filename() == manifest_file_name &&
           fs::exists(path.parent_path() / journal_file_name, error));
}

Snapshot record_spec(const Spec& spec, const fs::path& path, const DeviceOptions& device,
                     std::optional<std::uint64_t> stop_at) {
  const TemporaryFolder folder;
  const Report report =
      run_spec(spec, *open_device(device),
               {.name = path, .outputs = {.snapshot = folder / "spec"}, .stop_at = stop_at});
  for (const std::string& note : report.notes) {
    std::cerr << "ptxstep: note: " << printable_message(note) << '\n';
  }
  return {folder / "spec", path};
}

}  // namespace

bool has_spec_extension(const fs::path& path) {
  return to_lower(path.extension().string()).starts_with(".json");
}

Snapshot open_snapshot_or_spec(const fs::path& path, const DeviceOptions& device,
                               bool records_findings) {
  if (!is_spec_file(path)) {
    return Snapshot(path);
  }
  // Every block is recorded, whichever ones were chosen, on the device that the command will use.
  const Spec spec = read_spec(path);
  const bool is_machine_code = is_among(spec.source.extension().string(), {".cubin", ".fatbin"});
  const bool needs_cpu =
      device.name == "auto" && ((device.check && !is_machine_code) || !device.blocks.empty());
  return record_spec(spec, path,
                     {needs_cpu ? "cpu" : device.name,
                      device.threads,
                      device.timeout_seconds,
                      records_findings,
                      records_findings ? device.seed : 0,
                      {},
                      records_findings && device.strict,
                      device.model},
                     {});
}

Snapshot open_snapshot_or_spec_to_debug(const fs::path& path, std::optional<double> timeout_seconds,
                                        std::optional<std::uint64_t> launch) {
  if (!is_spec_file(path)) {
    return Snapshot(path);
  }
  const Spec spec = read_spec(path);
  return record_spec(spec, path, {.name = "cpu", .timeout_seconds = timeout_seconds},
                     spec.launches.size() == 1 ? 0 : launch);
}

}  // namespace ptxstep
