#include <array>

#include "base/text.hpp"
#include "harness/open_device.hpp"
#include "investigate/debug/session.hpp"
#include "investigate/export/reproducer.hpp"
#include "investigate/shrink/shrink.hpp"
#include "investigate/step/step.hpp"
#include "replay/diff/diff.hpp"
#include "replay/run/replay.hpp"
#include "report/html/report_page.hpp"
#include "report/html/snapshot_page.hpp"
#include "report/render/render.hpp"
#include "report/show/show_buffer.hpp"
#include "report/show/show_launch.hpp"
#include "snapshot/format/blob_tree.hpp"
#include "snapshot/format/format.hpp"
#include "snapshot/format/manifest.hpp"
#include "tests/fuzz/input.hpp"
#include "tests/fuzz/targets.hpp"

namespace ptxstep::fuzz {
namespace {

DeviceOptions impatient_cpu() { return {.name = "cpu", .threads = 1, .timeout_seconds = 0.1}; }

Snapshot open_v1_fixture(std::string_view name) {
  return Snapshot(fs::path(PTXSTEP_SOURCE_DIR) / "tests/fixtures/v1" / name);
}

fs::path emptied_snapshot_folder() {
  fs::path folder = scratch_path("s");
  fs::remove_all(folder);
  fs::create_directory(folder);
  return folder;
}

/// Replaces `mark` and a number with that one of `values`, wherever there is one.
std::string with_marks_filled_in(std::string_view text, char mark,
                                 const std::vector<std::string>& values) {
  const auto pieces = split(text, mark);
  std::string filled(pieces[0]);
  for (const std::string_view piece : std::span(pieces).subspan(1)) {
    const std::string_view digits = piece.substr(0, piece.find_first_not_of("0123456789"));
    const std::uint64_t number = parse_unsigned(digits).value_or(values.size());
    filled += number < values.size() ? values[number] : mark + std::string(digits);
    filled += piece.substr(digits.size());
  }
  return filled;
}

std::string with_sizes_filled_in(const std::vector<std::string_view>& parts) {
  std::vector<std::string> sizes;
  std::ranges::transform(parts, std::back_inserter(sizes),
                         [](std::string_view part) { return std::to_string(part.size()); });
  return with_marks_filled_in(parts[0], '#', sizes);
}

/// Gives every record and chunk the right checksum, as a hostile writer would.
Snapshot forge_snapshot(std::string_view input) {
  const fs::path folder = emptied_snapshot_folder();
  const auto parts = parts_of(input);
  const auto pack = ChunkPack::create(folder);
  std::vector<std::string> roots{to_string(Digest{})};
  for (const std::string_view part : std::span(parts).subspan(1)) {
    roots.push_back(to_string(store_blob(*pack, Blob::from_bytes(bytes_of(part)))));
  }
  pack->commit();

  const std::string records = with_marks_filled_in(with_sizes_filled_in(parts), '@', roots);
  std::string journal;
  for (const std::string_view record : split(trim(records), '\n')) {
    const std::string_view body = record.substr(0, record.size() - 1);
    journal += fmt::format("{},\"check\":\"{}\"}}\n", body, to_string(digest_of(bytes_of(body))));
  }
  write_file(folder / journal_file_name, journal);
  mark_snapshot_finished(folder);
  return Snapshot(folder);
}

void try_rendering(const Report& report) {
  render_text(report, true);
  render_json(report);
}

void try_showing(const Snapshot& snapshot) {
  launch_list_text(snapshot, {}, true);
  snapshot_json(snapshot, {}, {});
  const std::size_t last = snapshot.size() - 1;
  const RecordedLaunch recorded = snapshot.at(last);
  launch_text(last, recorded, {}, true);
  for (const Buffer& buffer : recorded.launch.buffers) {
    ShortOutput out;
    accepts([&] { show_buffer(out, snapshot, buffer.name, {.before = !recorded.outcome}); });
  }
}

void try_its_page(const Snapshot& snapshot) {
  html::render_page(snapshot_page(snapshot, {}, {}), {});
}

void try_diffing(const Snapshot& snapshot) {
  static const std::array others{open_v1_fixture("pointers"), open_v1_fixture("pipeline")};
  for (const Snapshot& other : others) {
    try_rendering(diff_snapshots(other, snapshot, {}));
  }
}

template <bool Check>
void try_replaying(const Snapshot& snapshot) {
  ReplayOptions options{.chain = true, .device = impatient_cpu()};
  options.device.check = Check;
  const Report report = replay_snapshot(snapshot, *open_device(options.device), options);
  try_rendering(report);
  html::render_page(report_page(report), {});
}

void try_shrinking(const Snapshot& snapshot) {
  shrink::shrink_snapshot(
      snapshot,
      {.destination = scratch_path("shrunk"), .overwrite = true, .device = impatient_cpu()});
}

void try_exporting(const Snapshot& snapshot) {
  OutputFolder folder(scratch_path("exported"), true);
  export_reproducer(snapshot, {}, folder);
}

}  // namespace

void try_snapshot(std::string_view input) {
  // Each input is put to one use, so that many are tried.
  constexpr std::array uses{try_showing,         try_its_page,  try_diffing,  try_replaying<false>,
                            try_replaying<true>, try_shrinking, try_exporting};
  const Snapshot snapshot = forge_snapshot(input);
  snapshot.verify();
  if (snapshot.size() != 0) {
    uses.at(digest_of(bytes_of(input)).low % uses.size())(snapshot);
  }
}

void try_trace(std::string_view input) {
  try_rendering(step_snapshot(forge_snapshot(input), {.device = impatient_cpu(),
                                                      .against = "recording",
                                                      .only_unexplained = input.size() % 2 == 0}));
}

void try_folder(std::string_view input) {
  const fs::path folder = emptied_snapshot_folder();
  const auto parts = parts_of(input, 4);
  write_file(folder / manifest_file_name, with_sizes_filled_in(parts));
  write_file(folder / journal_file_name, parts[1]);
  write_file(folder / index_file_name, parts[2]);
  write_file(folder / pack_file_name, parts[3]);
  Snapshot(folder).verify();
}

void try_packed(std::string_view input) {
  const fs::path file = scratch_path("s.zip");
  write_file(file, input);
  Snapshot(file).verify();
}

void try_debugger(std::string_view input) {
  static const std::array launches{
      open_v1_fixture("stpmv-run").at(0).launch, open_v1_fixture("variables").at(0).launch,
      open_v1_fixture("pointers").at(0).launch, open_v1_fixture("out-of-bounds").at(0).launch};
  const auto parts = parts_of(input, 2);
  ShortOutput out;
  debug::Session session(launches.at(parse_unsigned(parts[1]).value_or(0) % launches.size()), out,
                         {.timeout_seconds = 0.1});
  for (const std::string_view line : split(parts[0], '\n')) {
    // `source` would read whichever file the line names.
    if (!trim(line).starts_with("so") && !session.has_quit() && out.good()) {
      accepts([&] { line.empty() ? session.repeat() : session.execute(line); });
    }
  }
}

}  // namespace ptxstep::fuzz
