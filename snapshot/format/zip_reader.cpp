#include "snapshot/format/zip_reader.hpp"

#include <minizip/unzip.h>

#include "base/text.hpp"
#include "snapshot/format/zip_stream.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t max_zip_directory_bytes = 16 * mib;
// A small file must not fill the disk. Chunks are compressed already, and journals shrink far less.
constexpr std::uint64_t size_always_inflated = 64 * mib;
constexpr std::uint64_t max_inflation = 200;

/// Its last record is followed only by a comment, of up to 65,535 bytes.
bool ends_like_a_zip(const File& file) {
  constexpr std::size_t last_record_size = 22;
  Bytes tail(std::min<std::uint64_t>(file.size(), last_record_size + UINT16_MAX));
  file.read_at(file.size() - tail.size(), tail);
  return tail.size() >= last_record_size &&
         text_of(tail).rfind("PK\5\6", tail.size() - last_record_size) != std::string_view::npos;
}

}  // namespace

struct ZipReader::Archive {
  explicit Archive(File file) : stream(std::move(file)) {
    zlib_filefunc64_def functions = stream.functions();
    zip.reset(unzOpen2_64("", &functions));
  }

  std::string path() const { return stream.file().path().string(); }

  void require(bool holds, std::string_view cause) const {
    stream.rethrow();
    if (!holds) {
      throw InputError("{}: the packed snapshot is damaged: {}", path(), cause);
    }
  }

  /// Reads the open member to its end, and checks it.
  void read_member(const std::string& name, std::uint64_t size, const File* copy) const {
    Bytes piece(mib);
    for (std::uint64_t done = 0; done < size;) {
      const int count =
          unzReadCurrentFile(zip.get(), piece.data(), static_cast<unsigned>(piece.size()));
      require(count > 0, name + " does not inflate");
      if (copy != nullptr) {
        copy->write(ByteSpan(piece).first(static_cast<std::size_t>(count)));
      }
      done += static_cast<std::uint64_t>(count);
    }
    require(unzCloseCurrentFile(zip.get()) == UNZ_OK, name + " does not match its checksum");
  }

  ZipStream stream;
  std::unique_ptr<void, int (*)(unzFile)> zip{nullptr, unzClose};
};

bool starts_like_a_zip(ByteSpan start) {
  const std::string_view text = text_of(start).substr(0, 4);
  const auto begins = [&](std::string_view signature) { return signature.starts_with(text); };
  return begins("PK\3\4") || begins("PK\5\6") || begins("PK\7\10");
}

ZipReader::ZipReader(File file) {
  if (!ends_like_a_zip(file)) {
    throw InputError(
        "{}: the packed snapshot is truncated: it stops after {}, with no ZIP directory at its "
        "end; copy or download it again",
        file.path().string(), counted(file.size(), "byte"));
  }
  archive_ = std::make_shared<Archive>(std::move(file));
  unzFile zip = archive_->zip.get();
  unz_global_info64 whole{};
  archive_->require(unzGetGlobalInfo64(zip, &whole) == UNZ_OK,
                    "its directory cannot be read; if it is one part of a split ZIP file, join the "
                    "parts with `zip -s 0`");
  std::string name(UINT16_MAX, '\0');
  for (std::uint64_t i = 0; i < whole.number_entry; ++i) {
    unz_file_info64 info{};
    const bool is_read = (i == 0 ? unzGoToFirstFile(zip) : unzGoToNextFile(zip)) == UNZ_OK &&
                         unzGetCurrentFileInfo64(zip, &info, name.data(), name.size(), nullptr, 0,
                                                 nullptr, 0) == UNZ_OK;
    archive_->require(is_read, fmt::format("entry {} of its directory cannot be read", i));
    ZipMember& member =
        members_.emplace_back(ZipMember{name.substr(0, info.size_filename), unzGetOffset64(zip)});
    // Some Windows programs write backslashes.
    std::ranges::replace(member.name, '\\', '/');
    if (member.place_in_directory - members_.front().place_in_directory > max_zip_directory_bytes) {
      throw InputError("{}: this ZIP file lists far too much to be a packed snapshot",
                       archive_->path());
    }
  }
}

FilePart ZipReader::open(const ZipMember& member, bool checks_crc) const {
  unzFile zip = archive_->zip.get();
  const std::string name = excerpt(member.name);
  unz_file_info64 info{};
  archive_->require(
      unzSetOffset64(zip, member.place_in_directory) == UNZ_OK &&
          unzGetCurrentFileInfo64(zip, &info, nullptr, 0, nullptr, 0, nullptr, 0) == UNZ_OK,
      "its directory changed while it was read");

  const auto needs_unzipping = [&](std::string_view cause) {
    return InputError("{}: {}; unzip it and open the folder, or `ptxstep pack` that",
                      archive_->path(), cause);
  };
  const bool is_stored = info.compression_method == 0;
  const std::uint64_t size = info.uncompressed_size;
  if ((info.flag & 1U) != 0) {
    throw needs_unzipping("this ZIP file has a password");
  }
  if (!is_stored && info.compression_method != Z_DEFLATED) {
    throw needs_unzipping(fmt::format("this ZIP file is compressed by method {}, not deflate",
                                      info.compression_method));
  }
  if (!is_stored && size > size_always_inflated && size / max_inflation > info.compressed_size) {
    throw needs_unzipping(fmt::format("{} would inflate from {} to {}", name,
                                      format_size(info.compressed_size), format_size(size)));
  }
  archive_->require(
      unzOpenCurrentFile(zip) == UNZ_OK && (!is_stored || size == info.compressed_size),
      fmt::format("the headers of {} disagree", name));

  const File& file = archive_->stream.file();
  const fs::path path = file.path() / fs::path(member.name).filename();
  const std::uint64_t offset = unzGetCurrentFileZStreamPos64(zip);
  archive_->require(fits_within(offset, info.compressed_size, file.size()),
                    name + " lies outside it");
  if (!is_stored) {
    const File inflated = File::anonymous();
    archive_->read_member(name, size, &inflated);
    return {inflated, 0, size, path};
  }
  if (checks_crc) {
    archive_->read_member(name, size, nullptr);
  }
  return {file, offset, size, path};
}

}  // namespace ptxstep
