#include "api/bridge.hpp"
#include "harness/open_device.hpp"
#include "replay/buffers/buffer_lookup.hpp"
#include "replay/cut/replaying.hpp"
#include "replay/operators/diff_operators.hpp"
#include "replay/run/replay.hpp"
#include "report/render/render.hpp"
#include "snapshot/model/tensor_contents.hpp"

namespace ptxstep::api {
namespace {

CompareOptions compare_options_for(const Tolerance& tolerance) {
  return {.tolerance = {tolerance.ulp, tolerance.rtol, tolerance.atol}};
}

}  // namespace

Report to_public(const ptxstep::Report& report) {
  Report result{.status = std::string(to_string(report.status())),
                .text = render_text(report),
                .json = render_json(report)};
  for (const std::string& problem : report.all_problems()) {
    result.text += "not checked: " + problem + "\n";
  }
  for (const ptxstep::Finding& finding : report.findings()) {
    result.findings.push_back({std::string(to_string(finding.kind)), finding.message,
                               finding.launch, finding.kernel, finding.file, finding.line,
                               finding.buffer, finding.index, finding.count,
                               finding.tensor ? finding.tensor->name : ""});
  }
  return result;
}

Snapshot Snapshot::load(const std::filesystem::path& folder) {
  return with_public_errors([&] {
    return Snapshot(std::make_shared<const State>(State{nullptr, ptxstep::Snapshot(folder)}));
  });
}

void Snapshot::save(const std::filesystem::path& folder, bool overwrite) const {
  with_public_errors([&] { copy_snapshot(state_->snapshot, folder, overwrite); });
}

std::size_t Snapshot::size() const { return state_->snapshot.size(); }

std::vector<std::byte> Snapshot::read_bytes(std::size_t launch, const std::string& buffer,
                                            bool before) const {
  return with_public_errors([&] {
    checked_range(state_->snapshot, {launch, launch});
    const RecordedLaunch recorded = state_->snapshot.at(launch);
    const auto found = find_named_buffer(recorded.launch, buffer);
    if (!found) {
      throw InputError("launch {} has no buffer '{}'", launch, buffer);
    }
    if (!before && (!recorded.outcome || recorded.outcome->fault)) {
      throw InputError("launch {} left no outputs", launch);
    }
    const Blob& contents = before
                               ? recorded.launch.buffers[found->buffer].contents
                               : recorded.outcome->contents_after(recorded.launch, found->buffer);
    if (const Tensor* tensor = find_named_tensor(recorded.launch, buffer)) {
      return gather_elements(*tensor, recorded.launch.buffers[found->buffer].address, contents)
          .read_all();
    }
    return contents.read(found->offset, contents.size() - found->offset);
  });
}

Report Snapshot::replay(const std::string& device, const Tolerance& tolerance) const {
  return with_public_errors([&] {
    const DeviceOptions chosen = options_to_replay(state_->snapshot, {.name = device});
    return to_public(
        replay_snapshot(state_->snapshot, *open_device(chosen),
                        {.compare = compare_options_for(tolerance), .device = chosen}));
  });
}

Report Snapshot::diff(const Snapshot& other, const Tolerance& tolerance) const {
  return with_public_errors([&] {
    return to_public(diff_snapshots_by(LineUp::Automatic, state_->snapshot, other.state_->snapshot,
                                       compare_options_for(tolerance)));
  });
}

}  // namespace ptxstep::api
