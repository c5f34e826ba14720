#include "capture/record/control_folder.hpp"

#include <fcntl.h>

#include "base/text.hpp"

namespace ptxstep {
namespace {

// Fields end in NUL, the one byte that no path or argument holds; they need not be UTF-8.
std::vector<std::string> nul_ended_fields(const fs::path& path) {
  const std::string text = read_file(path);
  const auto pieces = split(text, '\0');
  return {pieces.begin(), std::prev(pieces.end())};
}

}  // namespace

void ControlFolder::write_settings(const CaptureSettings& settings) const {
  const auto flag = [](bool is_set) { return is_set ? "yes" : ""; };
  std::vector<std::string> fields{
      settings.snapshot,
      flag(settings.overwrite),
      settings.kernel_pattern,
      settings.nvtx_range,
      flag(settings.profiler_range),
      fmt::format("{}-{}", settings.launches.first, settings.launches.last),
      flag(settings.all_memory),
      std::to_string(settings.budget),
      flag(settings.triggers.fault),
      flag(settings.triggers.nan),
      flag(settings.triggers.hang),
      std::to_string(settings.history),
      std::to_string(static_cast<std::uint64_t>(1000 * settings.timeout_seconds))};
  fields.insert(fields.end(), settings.program.begin(), settings.program.end());
  write_file(path_ / "settings", join(fields, std::string(1, '\0')) + '\0');
  // Room is set aside, so that the program can still report that the disk has filled.
  const File events = File::open(path_ / "events", O_WRONLY | O_CREAT);
  ::fallocate(events.descriptor(), FALLOC_FL_KEEP_SIZE, 0, mib);
}

CaptureSettings ControlFolder::read_settings() const {
  const std::vector<std::string> fields = nul_ended_fields(path_ / "settings");
  return {.snapshot = fields.at(0),
          .overwrite = !fields.at(1).empty(),
          .kernel_pattern = fields.at(2),
          .nvtx_range = fields.at(3),
          .profiler_range = !fields.at(4).empty(),
          .launches = parse_launch_range(fields.at(5)),
          .all_memory = !fields.at(6).empty(),
          .budget = parse_unsigned(fields.at(7)).value_or(0),
          .triggers = {!fields.at(8).empty(), !fields.at(9).empty(), !fields.at(10).empty()},
          .history = parse_unsigned(fields.at(11)).value_or(0),
          .timeout_seconds = static_cast<double>(parse_unsigned(fields.at(12)).value_or(0)) / 1000,
          .program = {fields.begin() + 13, fields.end()}};
}

bool ControlFolder::claim(std::string_view name) const {
  return fs::create_directory(path_ / fmt::format("claim-{}", name));
}

void ControlFolder::post(CaptureEventKind kind, const std::string& text) const {
  const std::string field = static_cast<char>('0' + static_cast<int>(kind)) + text + '\0';
  File::open(path_ / "events", O_WRONLY | O_APPEND).write(bytes_of(field));
}

std::vector<CaptureEvent> ControlFolder::events() const {
  std::vector<CaptureEvent> events;
  for (const std::string& field : nul_ended_fields(path_ / "events")) {
    events.push_back({static_cast<CaptureEventKind>(field.at(0) - '0'), field.substr(1)});
  }
  return events;
}

}  // namespace ptxstep
