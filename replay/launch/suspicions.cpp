#include "replay/launch/suspicions.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep {
namespace {

bool looks_like_a_missing_bounds_test(const Footprint& footprint) {
  if (!footprint.crossing) {
    return false;
  }
  const std::uint64_t landmark = footprint.crossing->landmark.value;
  return footprint.written.begin < landmark &&
         footprint.written.end - landmark < landmark - footprint.written.begin &&
         footprint.crossing->first.block == footprint.crossing->last_block;
}

/// Whether `reader` reads the array that `writer` ran into. An array that lies wholly within the
/// written range does not count: it is a legitimate part of the writer's array.
bool is_victim(const Footprint& reader, const Footprint& writer) {
  return reader.pointer == writer.crossing->landmark && reader.read.begin < writer.written.end &&
         reader.read.end > writer.written.end;
}

Finding suspicion_of(const Footprint& writer, const LaunchReport& victim, bool is_same_launch) {
  const Footprint::Crossing& crossing = *writer.crossing;
  Finding finding = crossing.first;
  const auto name = [](const Dim3& thread) {
    return thread.y == 0 && thread.z == 0 ? std::to_string(thread.x) : to_string(thread);
  };
  finding.is_suspicion = true;
  finding.message = fmt::format(
      "a suspicion, since the arrays' bounds are not known: threads {} to {} write {} past the end "
      "of one array in {}, into the next, which begins at {}[{}]; {} reads that one, and is the "
      "victim",
      name(*finding.thread), name(crossing.last_thread),
      format_size(writer.written.end - crossing.landmark.value), finding.buffer, finding.buffer,
      *finding.index,
      is_same_launch ? "this launch" : fmt::format("launch {} ({})", victim.launch, victim.kernel));
  return finding;
}

}  // namespace

void OverrunSuspicions::add(const std::vector<Footprint>& footprints, Report& report) {
  const std::size_t place = report.launches.size() - 1;
  for (const Footprint& footprint : footprints) {
    if (looks_like_a_missing_bounds_test(footprint)) {
      unproven_.push_back({place, footprint});
    }
  }
  for (const Footprint& footprint : footprints) {
    std::erase_if(unproven_, [&](const Overrun& overrun) {
      if (!is_victim(footprint, overrun.footprint)) {
        // Drop the suspicion once a later launch has overwritten the start of the next array.
        return overrun.place != place &&
               footprint.pointer == overrun.footprint.crossing->landmark &&
               footprint.written.begin < overrun.footprint.written.end;
      }
      LaunchReport& guilty = report.launches[overrun.place];
      guilty.add(suspicion_of(overrun.footprint, report.launches.back(), overrun.place == place));
      guilty.code.place_in_second(guilty.findings.back());
      std::ranges::rotate(guilty.findings, guilty.findings.end() - 1);
      guilty.verdict = Verdict::Faulted;
      return true;
    });
  }
}

}  // namespace ptxstep
