#include "ptx/container/fatbin.hpp"

#include <algorithm>
#include <iterator>
#include <optional>

#include <lz4.h>
#include <zstd.h>

#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

constexpr std::uint32_t fatbin_magic = 0xBA55ED50;
constexpr std::uint64_t largest_entry = gib;

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t entries_size;
};

/// The fields that start an entry of any kind.
struct FatbinEntryFrame {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t padded_size;
};

struct FatbinEntryHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t padded_size;
  std::uint32_t compressed_size;
  std::uint32_t options_offset;
  std::uint32_t code_version;
  std::uint32_t architecture;
  std::uint32_t name_offset;
  std::uint32_t name_size;
  std::uint64_t flags;
  std::uint64_t reserved;
  std::uint64_t decompressed_size;
};

/// Locates the ptxas options within an entry's header.
struct FatbinOptions {
  std::uint32_t offset;
  std::uint32_t size;
};

constexpr std::uint16_t ptx_entry_kind = 1;
constexpr std::uint16_t cubin_entry_kind = 2;
constexpr std::uint16_t group_entry_kind = 0x100;

constexpr std::uint64_t lz4_flag = 0x2000;
constexpr std::uint64_t zstd_flag = 0x8000;
constexpr std::uint64_t specific_flag = 0x100000;

/// Reads the fatbin or entry header at `offset`, and checks that it and its payload fit in `bytes`.
template <typename T>
T read_sized_header(ByteSpan bytes, std::uint64_t offset, std::uint64_t T::* payload_size) {
  if (fits_within(offset, sizeof(T), bytes.size())) {
    const auto header = load<T>(bytes, offset);
    if (header.header_size >= sizeof(T) &&
        fits_within(offset + header.header_size, header.*payload_size, bytes.size())) {
      return header;
    }
  }
  throw InputError("damaged fatbin: the part at offset {} does not fit in its {} bytes", offset,
                   bytes.size());
}

/// Returns an entry with only the kind and target filled in from `header`.
FatbinEntry target_of_entry(const FatbinEntryHeader& header) {
  FatbinEntry entry;
  if (header.kind == ptx_entry_kind || header.kind == cubin_entry_kind) {
    entry.kind = header.kind == ptx_entry_kind ? ImageKind::Ptx : ImageKind::Cubin;
  }
  entry.architecture = static_cast<int>(header.architecture & 0xFFFF);
  entry.is_specific = (header.flags & specific_flag) != 0;
  return entry;
}

FatbinEntry entry_from(const FatbinEntryHeader& header, std::uint64_t offset) {
  FatbinEntry entry = target_of_entry(header);
  entry.offset = offset + header.header_size;
  entry.stored_size = entry.size = header.padded_size;
  if ((header.flags & (lz4_flag | zstd_flag)) != 0) {
    if (header.compressed_size > header.padded_size) {
      throw InputError("damaged fatbin: the entry at offset {} overruns its room", offset);
    }
    entry.compression = (header.flags & zstd_flag) != 0 ? Compression::Zstd : Compression::Lz4;
    entry.stored_size = header.compressed_size;
    entry.size = header.decompressed_size;
  }
  entry.group_size = entry.size;
  return entry;
}

/// Computes the length of a group member's header, which is not stored. The header ends with its
/// name or its options, each NUL-terminated and padded.
std::optional<std::uint64_t> member_header_size(ByteSpan bytes, const FatbinEntryHeader& header) {
  const auto end_of = [](std::uint64_t offset, std::uint64_t size) {
    return offset == 0 ? 0 : align_up(offset + size + 1, 8);
  };
  std::uint64_t size = std::max(sizeof(header), end_of(header.name_offset, header.name_size));
  if (header.options_offset != 0) {
    if (!fits_within(header.options_offset, sizeof(FatbinOptions), bytes.size())) {
      return std::nullopt;
    }
    const auto options = load<FatbinOptions>(bytes, header.options_offset);
    size = std::max(
        {size, header.options_offset + sizeof(options), end_of(options.offset, options.size)});
  }
  return size <= bytes.size() ? std::optional(size) : std::nullopt;
}

/// Returns the entries in `group`, or none unless its header has nvcc 13.5's layout: a count, a
/// length, and a header for each member, whose `header_size` is the member's offset in the group.
std::vector<FatbinEntry> members_of_group(ByteSpan header_bytes, const FatbinEntry& group) {
  const std::uint64_t table = load<FatbinEntryHeader>(header_bytes).options_offset;
  constexpr std::uint64_t count_and_length = 8;
  if (!fits_within(table, count_and_length, header_bytes.size())) {
    return {};
  }
  const auto count = load<std::uint32_t>(header_bytes, table);
  ByteSpan rest = header_bytes.subspan(table + count_and_length);
  std::vector<FatbinEntry> members;
  while (members.size() < count) {
    if (rest.size() < sizeof(FatbinEntryHeader)) {
      return {};
    }
    const auto header = load<FatbinEntryHeader>(rest);
    const auto header_size = member_header_size(rest, header);
    if (!header_size || !fits_within(header.header_size, header.padded_size, group.size)) {
      return {};
    }
    FatbinEntry& member = members.emplace_back(target_of_entry(header));
    member.compression = group.compression;
    member.offset = group.offset;
    member.stored_size = group.stored_size;
    member.size = header.padded_size;
    member.group_size = group.size;
    member.offset_in_group = header.header_size;
    rest = rest.subspan(*header_size);
  }
  return members;
}

/// `bytes` is a whole entry, which lies at `offset` in its fatbin.
std::vector<FatbinEntry> entries_from(ByteSpan bytes, std::uint64_t offset) {
  const auto frame = load<FatbinEntryFrame>(bytes);
  if (frame.kind == ptx_entry_kind || frame.kind == cubin_entry_kind) {
    if (frame.header_size < sizeof(FatbinEntryHeader)) {
      throw InputError("damaged fatbin: the entry at offset {} has too short a header", offset);
    }
    return {entry_from(load<FatbinEntryHeader>(bytes), offset)};
  }
  if (frame.kind == group_entry_kind && frame.header_size >= sizeof(FatbinEntryHeader)) {
    auto members = members_of_group(bytes.first(frame.header_size),
                                    entry_from(load<FatbinEntryHeader>(bytes), offset));
    if (!members.empty()) {
      return members;
    }
  }
  // The kind of entry is unknown, so the rest of its header cannot be interpreted.
  return {{.offset = offset + frame.header_size,
           .stored_size = frame.padded_size,
           .size = frame.padded_size,
           .group_size = frame.padded_size}};
}

/// Returns an upper bound on the decompressed size, so that no more than that is allocated.
std::uint64_t greatest_decompressed_size(ByteSpan stored, Compression compression) {
  if (compression == Compression::Lz4) {
    return 255 * stored.size();
  }
  const std::uint64_t stated = ZSTD_getFrameContentSize(stored.data(), stored.size());
  // A block of 128 KiB takes at least four bytes.
  return stated == ZSTD_CONTENTSIZE_ERROR ? 0 : std::min(stated, 32 * kib * stored.size());
}

Bytes decompress_entry(ByteSpan stored, const FatbinEntry& entry) {
  if (entry.group_size > largest_entry || stored.size() > largest_entry) {
    throw InputError("damaged fatbin: the entry at offset {} claims {}, over the limit of {}",
                     entry.offset, format_size(entry.group_size), format_size(largest_entry));
  }
  Bytes bytes(std::min(entry.group_size, greatest_decompressed_size(stored, entry.compression)));
  const std::size_t written =
      entry.compression == Compression::Zstd
          ? ZSTD_decompress(bytes.data(), bytes.size(), stored.data(), stored.size())
          : static_cast<std::size_t>(LZ4_decompress_safe(
                reinterpret_cast<const char*>(stored.data()), reinterpret_cast<char*>(bytes.data()),
                static_cast<int>(stored.size()), static_cast<int>(bytes.size())));
  if (written != entry.group_size) {
    throw InputError("damaged fatbin: the entry at offset {} does not decompress to its {} bytes",
                     entry.offset, entry.group_size);
  }
  return bytes;
}

}  // namespace

bool is_fatbin(ByteSpan bytes) {
  return bytes.size() >= sizeof(fatbin_magic) && load<std::uint32_t>(bytes) == fatbin_magic;
}

std::uint64_t fatbin_extent(const std::byte* start) {
  const auto header = load<FatbinHeader>({start, sizeof(FatbinHeader)});
  return header.header_size + header.entries_size;
}

std::vector<FatbinEntry> fatbin_entries(ByteSpan fatbin) {
  if (!is_fatbin(fatbin)) {
    throw InputError("not a fatbin: its first bytes are not a fatbin's");
  }
  std::vector<FatbinEntry> entries;
  for (std::uint64_t at = 0; is_fatbin(fatbin.subspan(at));) {
    const auto header = read_sized_header(fatbin, at, &FatbinHeader::entries_size);
    at += header.header_size;
    const ByteSpan part = fatbin.first(at + header.entries_size);
    while (at < part.size()) {
      const auto entry = read_sized_header(part, at, &FatbinEntryFrame::padded_size);
      const ByteSpan bytes = part.subspan(at, entry.header_size + entry.padded_size);
      std::ranges::copy(entries_from(bytes, at), std::back_inserter(entries));
      at += bytes.size();
    }
    while (at < fatbin.size() && fatbin[at] == std::byte{0}) {
      ++at;
    }
  }
  return entries;
}

Bytes extract(ByteSpan fatbin, const FatbinEntry& entry) {
  if (!fits_within(entry.offset, entry.stored_size, fatbin.size())) {
    throw InternalError("an entry does not belong to this fatbin");
  }
  const ByteSpan stored = fatbin.subspan(entry.offset, entry.stored_size);
  Bytes bytes =
      entry.compression == Compression::None ? to_bytes(stored) : decompress_entry(stored, entry);
  if (entry.size != bytes.size()) {
    bytes = to_bytes(ByteSpan(bytes).subspan(entry.offset_in_group, entry.size));
  }
  if (entry.kind == ImageKind::Ptx) {
    bytes.resize(text_of(bytes).find_last_not_of('\0') + 1);
  }
  return bytes;
}

bool can_load(const FatbinEntry& entry, int architecture) {
  if (entry.is_specific) {
    return entry.architecture == architecture;
  }
  return entry.architecture <= architecture &&
         (entry.kind == ImageKind::Ptx || entry.architecture / 10 == architecture / 10);
}

}  // namespace ptxstep::ptx
