#include "replay/cut/data.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "harness/launch/pointer_types.hpp"
#include "replay/launch/recorded_variables.hpp"

namespace ptxstep {
namespace {

Bytes page_of_stand_ins(StandIn stand_in, ElementType type) {
  Bytes page(page_size);
  if (stand_in == StandIn::Huge || stand_in == StandIn::MinusOne) {
    std::ranges::fill(page, std::byte(stand_in == StandIn::Huge ? 0x7F : 0xFF));
    return page;
  }
  // The period is prime, so that common strides do not keep reading the same value. It is also
  // small enough for every element type to hold.
  constexpr std::size_t period = 113;
  const std::size_t size = size_of(type);
  for (std::size_t i = 0; i < period; ++i) {
    const std::uint64_t value = stand_in == StandIn::Ones ? 1 : i + 1;
    const MutableByteSpan element = MutableByteSpan(page).subspan(i * size, size);
    if (is_integer(type)) {
      encode_integer(type, value, element);
    } else {
      encode_real(type, static_cast<double>(value), element);
    }
  }
  for (std::size_t at = period * size; at < page.size(); at += period * size) {
    std::memcpy(&page[at], page.data(), std::min(period * size, page.size() - at));
  }
  return page;
}

/// All full pages of the blob are identical, so they are stored as one chunk.
Blob blob_of_stand_ins(const Launch& launch, std::size_t buffer, StandIn stand_in) {
  Blob zeros(launch.buffers[buffer].size());
  if (stand_in == StandIn::Zeros) {
    return zeros;
  }
  const Bytes bytes = page_of_stand_ins(stand_in, component_type(element_type_in(launch, buffer)));
  const Blob::Page whole = make_page(0, bytes);
  std::vector<Blob::Page> pages;
  pages.reserve(zeros.page_count());
  const std::uint64_t last = zeros.page_count() - 1;
  for (std::uint64_t index = 0; index < last; ++index) {
    pages.push_back({index, whole.id, whole.source});
  }
  pages.push_back(make_page(last, ByteSpan(bytes).first(zeros.page_length(last))));
  return Blob(zeros.size(), std::move(pages));
}

}  // namespace

Launch with_cut(Launch launch, const std::function<void(Cut&)>& change) {
  auto cut = launch.cut ? std::make_shared<Cut>(*launch.cut) : std::make_shared<Cut>();
  change(*cut);
  launch.cut = std::move(cut);
  return launch;
}

Launch with_blocks(Launch launch, RangeSet blocks) {
  if (blocks.size() == launch.shape.grid.volume()) {
    blocks = {};
  }
  return with_cut(std::move(launch), [&](Cut& cut) { cut.blocks = std::move(blocks); });
}

Launch with_stand_ins(Launch launch, const RangeSet& addresses, StandIn stand_in) {
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    Buffer& buffer = launch.buffers[i];
    if (!(addresses & addresses_of(buffer)).is_empty()) {
      buffer.contents = overlay(buffer.contents, blob_of_stand_ins(launch, i, stand_in), addresses,
                                buffer.address.value);
    }
  }
  return with_cut(std::move(launch), [&](Cut& cut) { cut.removed = cut.removed | addresses; });
}

RangeSet program_data(const Launch& launch) {
  std::vector<ByteRange> pages;
  for (const Buffer& buffer : launch.buffers) {
    if (buffer.is_variable() && initial_value(launch.code, buffer.symbol) == buffer.contents) {
      continue;
    }
    for (const Blob::Page& page : buffer.contents.pages()) {
      const std::uint64_t begin = buffer.address.value + page.index * page_size;
      pages.push_back({begin, begin + buffer.contents.page_length(page.index)});
    }
  }
  return RangeSet(std::move(pages)) - (launch.cut ? launch.cut->removed : RangeSet());
}

RangeSet stored_pointers(const Launch& launch, const RangeSet& addresses) {
  constexpr std::uint64_t word = sizeof(DeviceAddress);
  const AddressMap targets(launch.buffers);
  RangeSet found;
  std::vector<ByteRange> recent;
  const auto gather = [&] {
    found = (found | RangeSet(std::exchange(recent, {}))).coarsened(max_ranges);
  };
  for (const Buffer& buffer : launch.buffers) {
    BlobReader reader(buffer.contents);
    const RangeSet within = addresses & addresses_of(buffer);
    for (const ByteRange& range : within.ranges()) {
      for (std::uint64_t at = align_up(range.begin, word); at + word <= range.end; at += word) {
        if (targets.resolve(reader.value_at<DeviceAddress>(at - buffer.address.value))) {
          recent.push_back({at, at + word});
        }
        if (recent.size() == mib) {
          gather();
        }
      }
    }
  }
  gather();
  return found;
}

Bytes read_addresses(const Launch& launch, const Outcome& outcome, const RangeSet& addresses) {
  Bytes bytes;
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    const Buffer& buffer = launch.buffers[i];
    BlobReader reader(outcome.contents_after(launch, i));
    for (const ByteRange& range : offsets_in(buffer, addresses)) {
      bytes.resize(bytes.size() + range.size());
      reader.read(range.begin, MutableByteSpan(bytes).last(range.size()));
    }
  }
  return bytes;
}

RangeSet differing_elements(const Buffer& buffer, const Blob& a, const Blob& b,
                            const RangeSet& addresses, std::uint64_t element_size) {
  std::vector<ByteRange> differing;
  for (const std::uint64_t index : differing_pages(a, b)) {
    const std::uint64_t start = buffer.address.value + index * page_size;
    const RangeSet in_page = addresses & RangeSet(start, start + a.page_length(index));
    if (in_page.is_empty()) {
      continue;
    }
    const Bytes of_a = a.read_page(index);
    const Bytes of_b = b.read_page(index);
    for (const ByteRange& range : in_page.ranges()) {
      for (std::uint64_t at = range.begin; at < range.end; at += element_size) {
        const std::uint64_t size = std::min(element_size, range.end - at);
        if (std::memcmp(&of_a[at - start], &of_b[at - start], size) == 0) {
          continue;
        }
        if (differing.empty() || differing.back().end != at) {
          differing.emplace_back();
        }
        differing.back().cover(at, at + size);
      }
    }
  }
  return RangeSet(std::move(differing));
}

ElementType element_type_in(const Launch& launch, std::size_t buffer) {
  if (const auto& declared = launch.buffers[buffer].type) {
    return *declared;
  }
  // The type is not guessed from the contents, since the guess would change when they are cut.
  const std::map<std::uint64_t, InferredType> types = types_in_use(launch, buffer);
  return types.empty() ? ElementType::U32 : types.begin()->second.type;
}

std::string describe_addresses(const Launch& launch, const RangeSet& addresses,
                               std::size_t maximum) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    const Buffer& buffer = launch.buffers[i];
    const std::uint64_t size = size_of(element_type_in(launch, i));
    for (const ByteRange& range : offsets_in(buffer, addresses)) {
      const std::uint64_t first = range.begin / size;
      const std::uint64_t last = (range.end - 1) / size;
      names.push_back(first == last ? fmt::format("{}[{}]", buffer.name, first)
                                    : fmt::format("{}[{}..{}]", buffer.name, first, last));
    }
  }
  return join_at_most(std::move(names), ", ", maximum);
}

}  // namespace ptxstep
