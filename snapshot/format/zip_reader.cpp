#include "snapshot/format/zip_reader.hpp"

#include "base/text.hpp"
#include "snapshot/format/zip_records.hpp"
#include "snapshot/format/zlib.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t largest_zip_directory = 16 * mib;
// These limits stop a ZIP bomb. Chunks are already compressed, and journals compress far less.
constexpr std::uint64_t size_always_inflated = 64 * mib;
constexpr std::uint64_t greatest_inflation = 200;

InputError damaged_zip(const FilePart& archive, std::string_view cause) {
  return {"{}: the packed snapshot is damaged: {}", archive.path().string(), cause};
}

template <typename Record>
Record zip_record_at(const FilePart& archive, std::uint64_t offset, std::string_view what) {
  if (fits_within(offset, sizeof(Record), archive.size())) {
    const auto record = load<Record>(archive.read(offset, sizeof(Record)));
    if (record.signature == Record::magic) {
      return record;
    }
  }
  throw damaged_zip(archive, fmt::format("{} is not at byte {}", what, offset));
}

/// Finds the end of central directory record. Only a comment of up to 65,535 bytes follows it.
std::uint64_t find_zip_end(const FilePart& archive) {
  const std::uint64_t length = std::min(archive.size(), sizeof(zip::End) + UINT16_MAX);
  const std::uint64_t start = archive.size() - length;
  const Bytes tail = archive.read(start, length);
  for (std::uint64_t after = length; after >= sizeof(zip::End); --after) {
    const auto end = load<zip::End>(tail, after - sizeof(zip::End));
    if (end.signature == zip::End::magic && end.comment_size <= length - after) {
      return start + after - sizeof(zip::End);
    }
  }
  throw InputError(
      "{}: the packed snapshot is truncated: it stops after {}, with no ZIP directory at its end; "
      "copy or download it again",
      archive.path().string(), counted(archive.size(), "byte"));
}

/// Reads the end of central directory record, in its ZIP64 form if the file has one.
zip::End64 read_zip_end(const FilePart& archive) {
  std::uint64_t offset = find_zip_end(archive);
  const auto narrow = zip_record_at<zip::End>(archive, offset, "its last record");
  zip::End64 end{.disk = narrow.disk,
                 .count = narrow.count,
                 .directory_size = narrow.directory_size,
                 .directory_offset = narrow.directory_offset};
  if (offset >= sizeof(zip::End64Locator)) {
    const auto locator = load<zip::End64Locator>(
        archive.read(offset - sizeof(zip::End64Locator), sizeof(zip::End64Locator)));
    if (locator.signature == zip::End64Locator::magic) {
      offset = locator.offset;
      end = zip_record_at<zip::End64>(archive, offset, "its ZIP64 record");
    }
  }
  if (end.disk != 0) {
    throw InputError("{}: this is one part of a split ZIP file; join the parts with `zip -s 0`",
                     archive.path().string());
  }
  if (!fits_within(end.directory_offset, end.directory_size, offset)) {
    throw damaged_zip(archive, "its directory lies outside it");
  }
  return end;
}

/// Reads the numbers that overflowed the header from the ZIP64 field. False if any is missing.
bool read_zip64_numbers(ByteSpan extra, ZipMember& member) {
  ByteSpan numbers;
  while (extra.size() >= sizeof(zip::ExtraField) && numbers.empty()) {
    const auto field = load<zip::ExtraField>(extra);
    extra = extra.subspan(sizeof(field));
    const std::size_t size = std::min(std::size_t{field.size}, extra.size());
    numbers = extra.first(field.id == zip::zip64_field ? size : 0);
    extra = extra.subspan(size);
  }
  for (std::uint64_t* number : {&member.size, &member.stored_size, &member.header_offset}) {
    if (*number == zip::see_zip64) {
      if (numbers.size() < sizeof(*number)) {
        return false;
      }
      *number = load<std::uint64_t>(numbers);
      numbers = numbers.subspan(sizeof(*number));
    }
  }
  return true;
}

/// Some Windows programs write backslashes.
std::string zip_member_name(ByteSpan bytes) {
  std::string name(text_of(bytes));
  std::ranges::replace(name, '\\', '/');
  return name;
}

}  // namespace

bool starts_like_a_zip(ByteSpan start) {
  const std::string_view text = text_of(start).substr(0, 4);
  const auto begins = [&](std::string_view signature) { return signature.starts_with(text); };
  return begins("PK\3\4") || begins("PK\5\6") || begins("PK\7\10");
}

ZipReader::ZipReader(File file) : archive_(std::move(file)) {
  const zip::End64 end = read_zip_end(archive_);
  if (end.directory_size > largest_zip_directory) {
    throw InputError("{}: this ZIP file lists far too much to be a packed snapshot",
                     archive_.path().string());
  }
  directory_offset_ = end.directory_offset;
  read_directory(archive_.read(end.directory_offset, end.directory_size), end.count);
}

void ZipReader::read_directory(ByteSpan directory, std::uint64_t count) {
  const auto broken = [&] {
    return damaged_zip(archive_,
                       fmt::format("entry {} of its directory cannot be read", members_.size()));
  };
  const auto take = [&](std::size_t size) {
    if (size > directory.size()) {
      throw broken();
    }
    return std::exchange(directory, directory.subspan(size)).first(size);
  };
  while (members_.size() < count || !directory.empty()) {
    const auto header = load<zip::DirectoryHeader>(take(sizeof(zip::DirectoryHeader)));
    ZipMember member{.name = zip_member_name(take(header.member.name_size)),
                     .flags = header.member.flags,
                     .method = header.member.method,
                     .crc = header.member.crc,
                     .stored_size = header.member.stored_size,
                     .size = header.member.size,
                     .header_offset = header.offset};
    if (header.signature != zip::DirectoryHeader::magic ||
        !read_zip64_numbers(take(header.member.extra_size), member)) {
      throw broken();
    }
    take(header.comment_size);
    members_.push_back(std::move(member));
  }
}

std::uint64_t ZipReader::data_offset(const ZipMember& member) const {
  const auto header = zip_record_at<zip::LocalHeader>(archive_, member.header_offset,
                                                      "the header of " + excerpt(member.name));
  const std::uint64_t name_offset = member.header_offset + sizeof(header);
  const std::uint64_t offset = name_offset + header.member.name_size + header.member.extra_size;
  if (!fits_within(offset, member.stored_size, directory_offset_)) {
    throw damaged_zip(archive_, excerpt(member.name) + " lies outside it");
  }
  if (zip_member_name(archive_.read(name_offset, header.member.name_size)) != member.name ||
      header.member.method != member.method ||
      (member.method == zip::stored && (member.flags & zip::encrypted_flag) == 0 &&
       member.size != member.stored_size)) {
    throw damaged_zip(archive_, fmt::format("the headers of {} disagree", excerpt(member.name)));
  }
  return offset;
}

FilePart ZipReader::open(const ZipMember& member) const {
  const fs::path path = archive_.path() / fs::path(member.name).filename();
  FilePart data(archive_.file(), data_offset(member), member.stored_size, path);
  const auto needs_unzipping = [&](std::string_view cause) {
    return InputError("{}: {}; unzip it and open the folder, or `ptxstep pack` that",
                      archive_.path().string(), cause);
  };
  if ((member.flags & zip::encrypted_flag) != 0) {
    throw needs_unzipping("this ZIP file has a password");
  }
  if (member.method == zip::stored) {
    return data;
  }
  if (member.method != zip::deflated) {
    throw needs_unzipping(
        fmt::format("this ZIP file is compressed by method {}, not deflate", member.method));
  }
  if (member.size > size_always_inflated && member.size / greatest_inflation > member.stored_size) {
    throw needs_unzipping(fmt::format("{} would inflate from {} to {}", excerpt(member.name),
                                      format_size(member.stored_size), format_size(member.size)));
  }
  const File inflated = File::anonymous();
  if (!inflate_to_file(data, member.size, inflated)) {
    throw damaged_zip(archive_, excerpt(member.name) + " does not inflate");
  }
  return {inflated, 0, member.size, path};
}

void ZipReader::check_crc(const ZipMember& member, const FilePart& contents) const {
  std::uint32_t crc = 0;
  contents.stream(contents.size(), [&](ByteSpan piece) { crc = extend_crc(crc, piece); });
  if (crc != member.crc) {
    throw damaged_zip(archive_, excerpt(member.name) + " does not match its checksum");
  }
}

}  // namespace ptxstep
