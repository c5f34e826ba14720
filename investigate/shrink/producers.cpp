#include "investigate/shrink/producers.hpp"

#include "replay/cut/data.hpp"

namespace ptxstep::shrink {

std::vector<Producer> find_producers(const Snapshot& snapshot, std::size_t launch,
                                     RangeSet addresses) {
  const Launch consumer = snapshot.at(launch).launch;
  std::vector<Producer> producers;
  for (std::size_t number = launch; number-- > 0 && !addresses.is_empty();) {
    const RecordedLaunch earlier = snapshot.at(number);
    if (!earlier.outcome) {
      continue;
    }
    RangeSet produced;
    for (const auto& [place, after] : earlier.outcome->changed) {
      const Buffer& buffer = earlier.launch.buffers[place];
      const Buffer* used = consumer.find_buffer(buffer.name);
      if (used == nullptr || addresses_of(*used) != addresses_of(buffer)) {
        continue;
      }
      const std::uint64_t size = size_of(element_type_in(earlier.launch, place));
      const RangeSet written = differing_elements(buffer, buffer.contents, after, addresses, size);
      produced =
          produced | (written - differing_elements(buffer, after, used->contents, written, size));
      addresses = addresses - written;
    }
    if (!produced.is_empty()) {
      producers.push_back({number, std::move(produced)});
    }
  }
  return producers;
}

}  // namespace ptxstep::shrink
