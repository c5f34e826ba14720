#pragma once

// The on-disk layouts of a ZIP file's records.

#include <cstdint>

namespace ptxstep::zip {

constexpr std::uint16_t stored = 0;
constexpr std::uint16_t deflated = 8;

constexpr std::uint16_t encrypted_flag = 1;
constexpr std::uint16_t utf8_flag = 1 << 11;

/// A 32-bit field with this value means that the real number is in a ZIP64 field or record.
constexpr std::uint32_t see_zip64 = UINT32_MAX;
constexpr std::uint16_t zip64_field = 1;

#pragma pack(push, 1)

/// The fields that a member's local header and directory header share. The member's name and then
/// its extra fields follow each header.
struct Description {
  std::uint16_t version_needed = 10;
  std::uint16_t flags = 0;
  std::uint16_t method = stored;
  std::uint16_t time = 0;
  std::uint16_t date = 0x21;  ///< 1 January 1980, so that packing is repeatable.
  std::uint32_t crc = 0;
  std::uint32_t stored_size = 0;
  std::uint32_t size = 0;
  std::uint16_t name_size = 0;
  std::uint16_t extra_size = 0;
};

struct LocalHeader {
  static constexpr std::uint32_t magic = 0x04034b50;
  std::uint32_t signature = magic;
  Description member;
};

struct DirectoryHeader {
  static constexpr std::uint32_t magic = 0x02014b50;
  std::uint32_t signature = magic;
  std::uint16_t made_by = 0x032d;  ///< Unix, by version 4.5 of the format.
  Description member;
  std::uint16_t comment_size = 0;
  std::uint16_t disk = 0;
  std::uint16_t internal_attributes = 0;
  std::uint32_t external_attributes = 0;
  std::uint32_t offset = 0;
};

struct ExtraField {
  std::uint16_t id = zip64_field;
  std::uint16_t size = 0;
};

struct End64 {
  static constexpr std::uint32_t magic = 0x06064b50;
  std::uint32_t signature = magic;
  std::uint64_t size_of_the_rest = 44;
  std::uint16_t made_by = 0x032d;
  std::uint16_t version_needed = 45;
  std::uint32_t disk = 0;
  std::uint32_t directory_disk = 0;
  std::uint64_t count_on_disk = 0;
  std::uint64_t count = 0;
  std::uint64_t directory_size = 0;
  std::uint64_t directory_offset = 0;
};

struct End64Locator {
  static constexpr std::uint32_t magic = 0x07064b50;
  std::uint32_t signature = magic;
  std::uint32_t disk = 0;
  std::uint64_t offset = 0;
  std::uint32_t disks = 1;
};

struct End {
  static constexpr std::uint32_t magic = 0x06054b50;
  std::uint32_t signature = magic;
  std::uint16_t disk = 0;
  std::uint16_t directory_disk = 0;
  std::uint16_t count_on_disk = 0;
  std::uint16_t count = 0;
  std::uint32_t directory_size = 0;
  std::uint32_t directory_offset = 0;
  std::uint16_t comment_size = 0;
};

#pragma pack(pop)

static_assert(sizeof(LocalHeader) == 30 && sizeof(DirectoryHeader) == 46 && sizeof(End64) == 56 &&
              sizeof(End64Locator) == 20 && sizeof(End) == 22);

}  // namespace ptxstep::zip
