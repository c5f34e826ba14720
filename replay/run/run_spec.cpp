#include "replay/run/run_spec.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "harness/launch/kernel_lookup.hpp"
#include "harness/launch/workspace.hpp"
#include "replay/buffers/buffer_lookup.hpp"
#include "replay/buffers/final_contents.hpp"
#include "replay/diff/compare_launches.hpp"
#include "replay/launch/repeat.hpp"
#include "replay/launch/suspicions.hpp"
#include "replay/launch/workspace_launch.hpp"
#include "snapshot/format/writer.hpp"
#include "snapshot/model/failures.hpp"

namespace ptxstep {
namespace {

/// A launch that only holds the spec's buffers, for checks that come before any kernel runs.
Launch holder_of_buffers(const Workspace& workspace) {
  Launch holder;
  holder.buffers = workspace.buffers();
  return holder;
}

void check_spec_views(const Spec& spec, const Workspace& workspace) {
  const Launch holder = holder_of_buffers(workspace);
  for (const BufferSpec& buffer : spec.buffers) {
    if (buffer.view.empty()) {
      continue;
    }
    try {
      const BoundView bound(parse_view(buffer.view), buffer.name, buffer.contents,
                            index_buffer_lookup(holder, nullptr));
    } catch (const InputError& error) {
      throw InputError("{}: {}", buffer.place, error.what());
    }
  }
}

Compiled load_spec_code(const Spec& spec, int architecture) {
  CodeRequest request{.path = spec.source,
                      .defines = spec.defines,
                      .options = spec.options,
                      .options_folder = spec.folder};
  std::ranges::transform(spec.launches, std::back_inserter(request.kernels), &LaunchSpec::kernel);
  return load_code(request, architecture);
}

/// Checks the references and the save folder now, so that errors come before any launch runs.
void check_spec_outputs(const Workspace& workspace, const std::shared_ptr<const Code>& code,
                        const OutputOptions& outputs, References references) {
  RecordedLaunch holder;
  holder.launch = holder_of_buffers(workspace);
  holder.launch.code = code;
  references.observe(0, holder);
  references.check();
  if (outputs.save_folder) {
    std::set<std::string> names;
    for (const Buffer& buffer : workspace.buffers()) {
      names.insert(buffer.name);
    }
    check_save_folder(*outputs.save_folder, names, outputs.overwrite);
  }
}

std::vector<OutputSummary> summarize_outputs(const FinalContents& final_contents) {
  constexpr std::uint64_t values_shown = 4;
  std::vector<OutputSummary> outputs;
  for (const auto& [name, entry] : final_contents.buffers()) {
    if (!entry.changed) {
      continue;
    }
    const ElementType type = entry.typed.view.type;
    OutputSummary summary{name, std::string(to_string(type)), entry.contents.size() / size_of(type),
                          infinity_norm(BoundView(plain_view(type), name, entry.contents, {}))};
    for (std::uint64_t i = 0; i < std::min(summary.count, values_shown); ++i) {
      summary.first_values.push_back(
          format_element(type, entry.contents.read(i * size_of(type), size_of(type))));
    }
    // A sparse view's index buffers are no longer at hand.
    summary.contents.emplace(entry.typed.view.is_sparse() ? plain_view(type) : entry.typed.view,
                             name, entry.contents, BufferLookup{});
    outputs.push_back(std::move(summary));
  }
  return outputs;
}

void note_what_a_fault_stopped(Report& report, const Spec& spec, const OutputOptions& outputs) {
  if (const std::size_t left = spec.launches.size() - report.launches.size(); left != 0) {
    report.notes.push_back(fmt::format("the fault kept {} from running",
                                       counted(left, "later launch", "later launches")));
  }
  if (outputs.save_folder) {
    report.notes.emplace_back("nothing was saved, because a fault loses the device's memory");
  }
}

}  // namespace

LaunchReport report_run(std::uint64_t number, const Launch& launch, const RepeatedOutcome& ran) {
  LaunchReport report = begin_launch_report(number, launch);
  for (const Finding& finding : failures_of(ran.outcome)) {
    report.add(finding);
  }
  report.verdict = report.findings.empty() ? Verdict::Ran : Verdict::Faulted;
  ran.describe_in(report);
  return report;
}

Report run_spec(const Spec& spec, Device& device, const RunSpecOptions& options) {
  const OutputOptions& outputs = options.outputs;
  Progress progress("running", spec.launches.size(), "launches");
  Report report{.device = device.info()};
  Workspace workspace;
  for (const BufferSpec& buffer : spec.buffers) {
    workspace.add_buffer(buffer);
  }
  check_spec_views(spec, workspace);
  if (outputs.snapshot) {
    check_snapshot_destination(*outputs.snapshot, outputs.overwrite);
  }

  const Compiled compiled = load_spec_code(spec, architecture_to_compile_for(device.info()));
  if (!compiled.warnings.empty()) {
    report.notes.push_back("the compiler says:\n" + compiled.warnings);
  }
  const std::shared_ptr<const Code> code = device.adapt(compiled.code, report.notes);
  report.device = device.info();
  std::map<std::string, std::string> symbols;
  References planned_references = options.references;
  for (const LaunchSpec& launch : spec.launches) {
    std::string& symbol = symbols[launch.kernel];
    if (symbol.empty()) {
      symbol = find_kernel_symbol(compiled, launch.kernel, launch.place);
    }
    const Launch planned = workspace.plan_launch(code, symbol, launch, report.notes);
    device.check(planned);
    device.look_ahead(planned);
    planned_references.observe(0, {planned});
  }
  check_spec_outputs(workspace, code, outputs, std::move(planned_references));

  std::optional<SnapshotWriter> writer;
  if (outputs.snapshot) {
    writer.emplace(*outputs.snapshot, Origin{"run", {options.name}, device.info(), code->compiler},
                   outputs.overwrite);
    report.snapshot = *outputs.snapshot;
  }
  FinalContents final_contents;
  References references = options.references;
  OverrunSuspicions suspicions;
  bool faulted = false;
  for (std::size_t i = 0; i < spec.launches.size() && !faulted; ++i) {
    const std::string& symbol = symbols.at(spec.launches[i].kernel);
    if (writer && options.stop_at == i) {
      writer->add_launch(workspace.make_launch(code, symbol, spec.launches[i]));
      break;
    }
    const auto [launch, ran] = run_in_workspace(workspace, device, code, symbol, spec.launches[i],
                                                options.repeat, writer ? &*writer : nullptr);
    if (!references.is_empty()) {
      references.observe(i, {launch, ran.outcome});
    }
    final_contents.update(launch, ran.outcome);
    report.launches.push_back(report_run(i, launch, ran));
    suspicions.add(ran.outcome.footprints, report);
    if (writer && i == 0 && ran.outcome.extent != Outcome::Extent::Whole) {
      writer->add_note(some_blocks_note);
    }
    faulted = ran.outcome.fault.has_value();
    progress.advance();
  }
  if (writer) {
    writer->finish();
  }

  if (faulted) {
    note_what_a_fault_stopped(report, spec, outputs);
    return report;
  }
  report.outputs = summarize_outputs(final_contents);
  // Compare first, because saving may overwrite a reference file.
  references.compare_in(report);
  if (outputs.save_folder) {
    final_contents.save(*outputs.save_folder, outputs.overwrite);
  }
  return report;
}

}  // namespace ptxstep
