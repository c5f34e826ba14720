#include "snapshot/model/launch.hpp"

#include <algorithm>

namespace ptxstep {

const Buffer* Launch::find_buffer(std::string_view name) const {
  const auto found = std::ranges::find(buffers, name, &Buffer::name);
  return found == buffers.end() ? nullptr : &*found;
}

AddressMap::AddressMap(const std::vector<Buffer>& buffers) {
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    // No pointer comes from a margin: the address at which one starts is the end of a block.
    if (buffers[i].bounds != Bounds::Margin) {
      ranges_.push_back({buffers[i].address, buffers[i].address + buffers[i].size(), i});
    }
  }
  std::ranges::sort(ranges_, {}, &Range::begin);
}

std::optional<BufferOffset> AddressMap::resolve(DeviceAddress address) const {
  if (ranges_.empty() || address < ranges_.front().begin || address > ranges_.back().end) {
    return std::nullopt;
  }
  const Range& range = *std::prev(std::ranges::upper_bound(ranges_, address, {}, &Range::begin));
  if (address > range.end) {
    return std::nullopt;
  }
  return BufferOffset{.buffer = range.buffer, .offset = address - range.begin};
}

std::optional<std::size_t> AddressMap::nearest(DeviceAddress address) const {
  const auto distance = [&](const Range& range) -> std::uint64_t {
    if (address < range.begin) {
      return range.begin - address;
    }
    return address < range.end ? 0 : address - range.end + 1;
  };
  const auto found = std::ranges::min_element(ranges_, {}, distance);
  return found == ranges_.end() ? std::nullopt : std::optional(found->buffer);
}

void rebase_pointers(MutableByteSpan bytes, const AddressMap& from, const NewAddresses& to) {
  for (std::size_t at = 0; at + sizeof(DeviceAddress) <= bytes.size();
       at += sizeof(DeviceAddress)) {
    const auto target = from.resolve({load<std::uint64_t>(bytes, at)});
    if (target && to[target->buffer]) {
      store(bytes, at, (*to[target->buffer] + target->offset).value);
    }
  }
}

}  // namespace ptxstep
