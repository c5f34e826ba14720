#include "investigate/export/reproducer.hpp"

#include "base/progress.hpp"
#include "base/text.hpp"
#include "harness/device/device.hpp"
#include "harness/gpu/block_guard.hpp"
#include "investigate/export/cpp_text.hpp"
#include "investigate/export/fixed_files.hpp"
#include "investigate/export/launch_source.hpp"
#include "ptx/container/fatbin.hpp"
#include "replay/buffers/file_names.hpp"
#include "replay/diff/diff.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep {
namespace {

/// Writes the recorded source to a folder of its own, which the reproducer's build never reads.
void write_recorded_source(const Source& source, const fs::path& place, OutputFolder& folder) {
  FileNames names;
  const auto write = [&](const fs::path& name, const std::string& text) {
    folder.write(place / names.take(name.filename()), text);
  };
  write(source.main.name, source.main.text);
  for (const SourceFile& header : source.headers) {
    write(header.name, header.text);
  }
  std::string options;
  for (const auto& [name, value] : source.defines) {
    options += fmt::format("-D{}={}\n", name, value);
  }
  for (const std::string& option : source.options) {
    options += option + '\n';
  }
  write("nvrtc-options.txt", printable(options));
}

/// Writes the code's files, and returns the C++ that defines `code_NUMBER`.
std::string write_recorded_code(const Code& code, std::size_t number, OutputFolder& folder) {
  const auto write = [&](const Blob& image, std::string_view ending) -> std::string {
    if (image.size() == 0) {
      return "nullptr";
    }
    const std::string name = fmt::format("code/{}.{}", number, ending);
    folder.write(name, image);
    return cpp_literal(name);
  };
  const bool is_fatbin = code.has_binary() && ptx::is_fatbin(code.binary.read_page(0));
  const std::string binary = write(code.binary, is_fatbin ? "fatbin" : "cubin");
  const std::string ptx = write(code.ptx, "ptx");
  if (code.source) {
    write_recorded_source(*code.source, fmt::format("code/{}-source", number), folder);
  }
  return fmt::format("const Code code_{} = {{.name = {}, .binary = {}, .ptx = {}}};\n\n", number,
                     cpp_literal_to_print(code.name), binary, ptx);
}

/// A GPU starts every block, so the blocks that `shrink` cut must be made to exit at once.
void leave_out_cut_blocks(Launch& launch, CodePool& guarded) {
  if (!needs_block_guard(launch)) {
    return;
  }
  try {
    Code code = *launch.code;
    code.binary = {};
    code.ptx = Blob::from_bytes(bytes_of(ptx_for_kept_blocks(launch)));
    launch.code = guarded.share(std::make_shared<const Code>(std::move(code)));
  } catch (const UnsupportedError&) {
    launch.gaps.emplace_back("the data of the blocks that shrink cut, which without PTX run too");
  }
}

/// The snapshot's own path is left out: it is of no use to whoever gets the reproducer.
std::vector<std::string> recording_caveats(const Snapshot& snapshot, LaunchRange launches) {
  Report report;
  add_snapshot_caveats(report, snapshot, launches);
  std::vector<std::string> caveats = report.all_problems();
  for (std::string& caveat : caveats) {
    caveat = without(caveat, snapshot.name() + ": ");
  }
  return caveats;
}

std::string recording_source(const Snapshot& snapshot, const std::vector<std::string>& caveats,
                             std::size_t first, std::size_t end) {
  std::vector<std::string> literals;
  std::ranges::transform(caveats, std::back_inserter(literals), cpp_literal_to_print);
  std::string launches;
  for (std::size_t number = first; number < end; ++number) {
    launches += fmt::format("        &launch_{},\n", number);
  }
  return fmt::format(
      "const Recording recording = {{\n    .device = {},\n    .caveats = {{{}}},\n"
      "    .launches = {{\n{}    }},\n}};\n",
      cpp_literal_to_print(to_string(snapshot.origin().device)), join(literals, ", "), launches);
}

}  // namespace

ReproducerSummary export_reproducer(const Snapshot& snapshot, LaunchRange launches,
                                    OutputFolder& folder) {
  write_fixed_reproducer_files(folder);
  MemoryFile memory(folder.create("memory.bin"));
  const File source = folder.create("launches.cpp");
  source.write(bytes_of("// The recorded launches.\n\n#include \"support/recording.hpp\"\n\n"));

  const std::vector<std::string> caveats = recording_caveats(snapshot, launches);
  ReproducerSummary summary{.notes = caveats};
  std::map<std::shared_ptr<const Code>, std::size_t> codes;
  CodePool guarded;
  bool has_overlaps = false;
  const std::size_t end = launches.end_within(snapshot.size());
  Progress progress("exporting", end - launches.first, "launches");
  for (std::size_t number = launches.first; number < end; ++number) {
    RecordedLaunch recorded = snapshot.at(number);
    leave_out_cut_blocks(recorded.launch, guarded);
    if (!recorded.launch.textures.empty()) {
      recorded.launch.gaps.emplace_back("its textures, which a reproducer cannot make");
    }
    if (std::ranges::count(recorded.launch.buffers, MemoryKind::Heap, &Buffer::kind) != 0) {
      recorded.launch.gaps.emplace_back("what earlier launches got from malloc");
    }
    const Launch& launch = recorded.launch;
    if ((launch.order.primary || !launch.order.overlaps.empty()) &&
        !std::exchange(has_overlaps, true)) {
      summary.notes.emplace_back(
          "the reproducer runs each launch alone, so it cannot show a race between launches");
    }
    const auto [code, is_new] = codes.try_emplace(launch.code, codes.size());
    if (is_new) {
      source.write(bytes_of(write_recorded_code(*launch.code, code->second, folder)));
    }
    source.write(bytes_of(launch_source(number, recorded, code->second, memory)));
    if (!launch.gaps.empty()) {
      summary.notes.push_back(fmt::format("launch {} lacks {}", number, join(launch.gaps, ", ")));
    }
    ++summary.launches;
    progress.advance();
  }
  source.write(bytes_of(recording_source(snapshot, caveats, launches.first, end)));
  summary.memory_bytes = memory.size();
  return summary;
}

}  // namespace ptxstep
