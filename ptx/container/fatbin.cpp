#include "ptx/container/fatbin.hpp"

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

constexpr std::uint64_t lz4_flag = 0x2000;
constexpr std::uint64_t zstd_flag = 0x8000;
constexpr std::uint64_t specific_flag = 0x100000;

/// The header of a fatbin or of an entry at `offset`, checked with the bytes that it announces.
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

FatbinEntry entry_from(const FatbinEntryHeader& header, std::uint64_t offset) {
  FatbinEntry entry;
  if (header.kind == 1 || header.kind == 2) {
    entry.kind = header.kind == 1 ? ImageKind::Ptx : ImageKind::Cubin;
  }
  entry.architecture = static_cast<int>(header.architecture & 0xFFFF);
  entry.is_specific = (header.flags & specific_flag) != 0;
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
  return entry;
}

/// What `stored` could decompress to, known before any memory is set aside for it.
std::uint64_t greatest_decompressed_size(ByteSpan stored, Compression compression) {
  if (compression == Compression::Lz4) {
    return 255 * stored.size();
  }
  const std::uint64_t stated = ZSTD_getFrameContentSize(stored.data(), stored.size());
  // A block of 128 KiB takes at least four bytes.
  return stated == ZSTD_CONTENTSIZE_ERROR ? 0 : std::min(stated, 32 * kib * stored.size());
}

Bytes decompress_entry(ByteSpan stored, const FatbinEntry& entry) {
  if (entry.size > largest_entry || stored.size() > largest_entry) {
    throw InputError("damaged fatbin: the entry at offset {} claims {}, over the limit of {}",
                     entry.offset, format_size(entry.size), format_size(largest_entry));
  }
  Bytes bytes(std::min(entry.size, greatest_decompressed_size(stored, entry.compression)));
  const std::size_t written =
      entry.compression == Compression::Zstd
          ? ZSTD_decompress(bytes.data(), bytes.size(), stored.data(), stored.size())
          : static_cast<std::size_t>(LZ4_decompress_safe(
                reinterpret_cast<const char*>(stored.data()), reinterpret_cast<char*>(bytes.data()),
                static_cast<int>(stored.size()), static_cast<int>(bytes.size())));
  if (written != entry.size) {
    throw InputError("damaged fatbin: the entry at offset {} does not decompress to its {} bytes",
                     entry.offset, entry.size);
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
      const auto entry = read_sized_header(part, at, &FatbinEntryHeader::padded_size);
      entries.push_back(entry_from(entry, at));
      at += entry.header_size + entry.padded_size;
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
  if (entry.kind == ImageKind::Ptx) {
    bytes.resize(text_of(bytes).find_last_not_of('\0') + 1);
  }
  return bytes;
}

}  // namespace ptxstep::ptx
