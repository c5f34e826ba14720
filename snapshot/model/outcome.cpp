#include "snapshot/model/outcome.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {

Digest digest_of_lines(std::string_view text) {
  Digest sum;
  for (const std::string_view line : split(text, '\n')) {
    const Digest digest = digest_of(bytes_of(line));
    sum = {sum.low + digest.low, sum.high + digest.high};
  }
  return sum;
}

void use_the_users_file_names(Outcome& outcome) {
  const auto mend = [](Finding& finding) {
    finding.file = without(finding.file, virtual_source_folder);
    if (finding.other) {
      finding.other->file = without(finding.other->file, virtual_source_folder);
    }
  };
  std::ranges::for_each(outcome.findings, mend);
  std::ranges::for_each(outcome.tolerated, mend);
  if (outcome.fault) {
    mend(*outcome.fault);
  }
  for (Footprint& footprint : outcome.footprints) {
    if (footprint.crossing) {
      mend(footprint.crossing->first);
    }
  }
}

void locate_in_buffers(Finding& finding, const Launch& launch, std::uint32_t access_bytes) {
  if (!finding.address) {
    return;
  }
  const DeviceAddress address = *finding.address;
  if (address.value < mib) {
    finding.message += address.value == 0 ? ": a null pointer" : ": an offset from a null pointer";
    return;
  }
  const auto nearest = AddressMap(launch.buffers).nearest(address);
  if (!nearest) {
    return;
  }
  const Buffer& buffer = launch.buffers[*nearest];
  const DeviceAddress end = buffer.address + buffer.size();
  const bool before = address < buffer.address;
  const std::uint64_t distance = before ? buffer.address - address : std::max(address, end) - end;
  // If the address is far from every buffer, the nearest is no likelier to be the intended one.
  if (distance > std::max(16 * mib, buffer.size())) {
    return;
  }

  finding.buffer = buffer.name;
  if (const Tensor* tensor = intended_tensor(tensors_in(launch, buffer), address);
      tensor != nullptr && (buffer.bounds == Bounds::Block || position_at(*tensor, address))) {
    const std::string element = locate_in_tensor(finding, *tensor, address);
    finding.message +=
        fmt::format(": {}, and {} is {}", element, tensor->name, describe_shape(*tensor));
    return;
  }
  const auto element_size =
      static_cast<std::int64_t>(buffer.type ? size_of(*buffer.type) : std::max(access_bytes, 1U));
  const auto offset = static_cast<std::int64_t>(address - buffer.address);
  finding.index = (before ? offset - element_size + 1 : offset) / element_size;
  const std::uint64_t elements = buffer.size() / static_cast<std::uint64_t>(element_size);
  finding.message += fmt::format(": {}[{}], and {} has {}", buffer.name, *finding.index,
                                 buffer.name, counted(elements, "element"));
  if (!buffer.type) {
    finding.message += fmt::format(" of {}", counted(element_size, "byte"));
  }
}

}  // namespace ptxstep
