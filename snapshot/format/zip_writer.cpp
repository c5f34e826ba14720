#include "snapshot/format/zip_writer.hpp"

#include <sys/stat.h>

#include "base/progress.hpp"
#include "snapshot/format/zip_records.hpp"
#include "snapshot/format/zlib.hpp"

namespace ptxstep {
namespace {

template <typename Record>
std::string zip_bytes(const Record& record) {
  return std::string(text_of(std::as_bytes(std::span(&record, 1))));
}

std::uint32_t narrow_zip_number(std::uint64_t number) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(number, zip::see_zip64));
}

/// The extra field that holds those of `numbers` that are too large for a header.
std::string zip64_extra_field(std::initializer_list<std::uint64_t> numbers) {
  std::string wide;
  for (const std::uint64_t number : numbers) {
    wide += number >= zip::see_zip64 ? zip_bytes(number) : "";
  }
  const zip::ExtraField field{.size = static_cast<std::uint16_t>(wide.size())};
  return wide.empty() ? "" : zip_bytes(field) + wide;
}

}  // namespace

void ZipWriter::add_folder(const std::string& name) { add(name, S_IFDIR | 0700, {}, 0); }

void ZipWriter::add_file(const std::string& name, const FilePart& contents, std::uint64_t size) {
  add(name, S_IFREG | 0600, contents, size);
}

void ZipWriter::add(const std::string& name, std::uint32_t mode, const FilePart& contents,
                    std::uint64_t size) {
  const std::uint64_t offset = end_;
  const std::string local_extra = zip64_extra_field({size, size});
  const std::string directory_extra = zip64_extra_field({size, size, offset});
  zip::Description member{.flags = zip::utf8_flag,
                          .stored_size = narrow_zip_number(size),
                          .size = narrow_zip_number(size),
                          .name_size = static_cast<std::uint16_t>(name.size()),
                          .extra_size = static_cast<std::uint16_t>(local_extra.size())};
  if (!directory_extra.empty()) {
    member.version_needed = zip::End64{}.version_needed;
  }

  end_ += sizeof(zip::LocalHeader) + name.size() + local_extra.size();
  Progress progress("packing", size);
  contents.stream(size, [&](ByteSpan piece) {
    member.crc = extend_crc(member.crc, piece);
    file_.write_at(end_, piece);
    end_ += piece.size();
    progress.advance(piece.size());
  });
  file_.write_at(offset,
                 bytes_of(zip_bytes(zip::LocalHeader{.member = member}) + name + local_extra));

  member.extra_size = static_cast<std::uint16_t>(directory_extra.size());
  const zip::DirectoryHeader header{
      .member = member, .external_attributes = mode << 16, .offset = narrow_zip_number(offset)};
  directory_ += zip_bytes(header) + name + directory_extra;
  ++count_;
}

std::uint64_t ZipWriter::finish() {
  std::string tail = directory_;
  if (end_ >= zip::see_zip64) {
    tail += zip_bytes(zip::End64{.count_on_disk = count_,
                                 .count = count_,
                                 .directory_size = directory_.size(),
                                 .directory_offset = end_});
    tail += zip_bytes(zip::End64Locator{.offset = end_ + directory_.size()});
  }
  tail += zip_bytes(zip::End{.count_on_disk = count_,
                             .count = count_,
                             .directory_size = narrow_zip_number(directory_.size()),
                             .directory_offset = narrow_zip_number(end_)});
  file_.write_at(end_, bytes_of(tail));
  return end_ + tail.size();
}

}  // namespace ptxstep
