#include "check/machine/unwritten_shared.hpp"

namespace ptxstep::ptx {

void UnwrittenShared::on(const MemoryAccess& event) {
  if (!event.is_shared()) {
    return;
  }
  std::vector<char>& written = written_[event.owner];
  for (const unsigned lane : Lanes(event.step.lanes)) {
    const std::span bytes = std::span(written).subspan(event.offset(lane), event.length);
    if (event.access.kind != AccessKind::Store) {
      if (const auto first = std::ranges::find(bytes, 0); first != bytes.end()) {
        suspect(event, lane, event.offset(lane) + (first - bytes.begin()));
      }
    }
    if (event.writes()) {
      std::ranges::fill(bytes, 1);
    }
  }
}

void UnwrittenShared::suspect(const MemoryAccess& event, unsigned lane, std::uint64_t address) {
  const auto [known, is_new] =
      by_place_.try_emplace(context_.launch.code.place_number(event.step.pc), suspects_.size());
  if (is_new) {
    Finding finding = context_.log.finding_of(event.step.of_lane(lane), FindingKind::Uninitialized);
    const std::string element =
        context_.extents.around(Space::Shared, address)
            .locate(finding, address, value_size_of(event.length, event.elements));
    finding.message =
        fmt::format("{} {}, which nothing has written", verb_for(event.access.kind), element);
    suspects_.push_back({std::move(finding), {}});
  }
  UnwrittenRead& read = suspects_[known->second];
  read.finding.count = read.finding.count.value_or(0) + 1;
  read.bytes.cover(address, event.offset(lane) + event.length);
}

}  // namespace ptxstep::ptx
