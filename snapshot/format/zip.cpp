#include "snapshot/format/zip.hpp"

#include <cstdio>

#include <fcntl.h>
#include <sys/stat.h>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "snapshot/format/libzip.hpp"

namespace ptxstep {
namespace {

// These limits stop a ZIP bomb. Chunks are already compressed, and journals compress far less.
constexpr std::uint64_t size_always_inflated = 64 * mib;
constexpr std::uint64_t greatest_inflation = 200;

using ZipHandle = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using MemberHandle = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

/// Returns a stream for a libzip source, which then owns it.
std::FILE* stream_of(const File& file) {
  std::FILE* stream = ::fdopen(::fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0), "rb");
  if (stream == nullptr || std::fseek(stream, 0, SEEK_SET) != 0) {
    throw SystemError("{}: cannot read it: {}", file.path().string(), last_system_error());
  }
  return stream;
}

InputError damaged_zip(const File& file, std::string_view cause) {
  return {"{}: the packed snapshot is damaged: {}", file.path().string(), cause};
}

/// libzip gives the same error for a damaged end-of-directory record as for a missing one.
bool is_truncated(const File& file) {
  constexpr std::uint64_t record_size = 22;
  constexpr std::uint64_t longest_comment = UINT16_MAX;
  const std::string tail =
      file.text_from(file.size() - std::min(file.size(), record_size + longest_comment));
  const std::size_t record = tail.rfind("PK\5\6");
  return record == std::string::npos || tail.size() - record < record_size;
}

[[noreturn]] void refuse_zip(const File& file, zip_error_t& error) {
  const int code = error.zip_err;
  libzip().error_fini(&error);
  if (is_truncated(file)) {
    throw InputError(
        "{}: the packed snapshot is truncated: it stops after {}, with no ZIP directory at its "
        "end; "
        "copy or download it again",
        file.path().string(), counted(file.size(), "byte"));
  }
  if (code == ZIP_ER_MULTIDISK) {
    throw InputError("{}: this is one part of a split ZIP file; join the parts with `zip -s 0`",
                     file.path().string());
  }
  throw damaged_zip(file, "its directory cannot be read");
}

void refuse_what_needs_unzipping(const File& file, const zip_stat_t& member) {
  const auto refuse = [&](std::string_view cause) {
    throw InputError("{}: {}; unzip it and open the folder, or `ptxstep pack` that",
                     file.path().string(), cause);
  };
  if (member.encryption_method != ZIP_EM_NONE) {
    refuse("this ZIP file has a password");
  }
  if (member.comp_method != ZIP_CM_STORE && member.comp_method != ZIP_CM_DEFLATE) {
    refuse(
        fmt::format("this ZIP file is compressed by method {}, not deflate", member.comp_method));
  }
  if (member.comp_method == ZIP_CM_DEFLATE && member.size > size_always_inflated &&
      member.size / greatest_inflation > member.comp_size) {
    refuse(fmt::format("{} would inflate from {} to {}", excerpt(member.name),
                       format_size(member.comp_size), format_size(member.size)));
  }
}

/// Passes a member to `take`, a piece at a time. False if its size or its CRC is wrong.
template <typename Take>
bool read_member(zip_file_t* member, std::uint64_t size, const Take& take) {
  Bytes piece(64 * kib);
  while (const zip_int64_t length = libzip().fread(member, piece.data(), piece.size())) {
    if (length < 0 || std::cmp_greater(length, size)) {
      return false;
    }
    take(ByteSpan(piece).first(static_cast<std::size_t>(length)));
    size -= static_cast<std::uint64_t>(length);
  }
  return size == 0;
}

/// Some Windows programs write backslashes.
std::string with_slashes(std::string name) {
  std::ranges::replace(name, '\\', '/');
  return name;
}

}  // namespace

bool starts_like_a_zip(ByteSpan start) {
  const std::string_view text = text_of(start).substr(0, 4);
  const auto begins = [&](std::string_view signature) { return signature.starts_with(text); };
  return begins("PK\3\4") || begins("PK\5\6") || begins("PK\7\10");
}

struct ZipReader::Archive {
  File file;
  std::FILE* stream = nullptr;
  ZipHandle handle;
};

ZipReader::ZipReader(File file) {
  const Libzip& zip = libzip();
  std::FILE* stream = stream_of(file);
  zip_error_t error{};
  zip_source_t* source = zip.source_filep_create(stream, 0, 0, &error);
  ZipHandle handle(source ? zip.open_from_source(source, ZIP_RDONLY, &error) : nullptr,
                   zip.discard);
  if (!handle) {
    zip.source_free(source);
    refuse_zip(file, error);
  }
  archive_ = std::make_shared<Archive>(Archive{std::move(file), stream, std::move(handle)});
}

std::vector<std::string> ZipReader::names() const {
  zip_t* handle = archive_->handle.get();
  std::vector<std::string> names(static_cast<std::size_t>(libzip().get_num_entries(handle, 0)));
  for (std::size_t i = 0; i < names.size(); ++i) {
    const char* name = libzip().get_name(handle, i, ZIP_FL_ENC_RAW);
    names[i] = with_slashes(name != nullptr ? name : "");
  }
  return names;
}

FilePart ZipReader::open(std::size_t index, Crc crc) const {
  const Libzip& zip = libzip();
  const auto& [file, stream, handle] = *archive_;
  zip_stat_t stat{};
  if (zip.stat_index(handle.get(), index, ZIP_FL_ENC_RAW, &stat) != 0) {
    throw damaged_zip(file, zip.strerror(handle.get()));
  }
  refuse_what_needs_unzipping(file, stat);
  const std::string name = excerpt(stat.name);
  const fs::path path = file.path() / fs::path(with_slashes(stat.name)).filename();
  const MemberHandle member(zip.fopen_index(handle.get(), index, 0), zip.fclose);
  if (!member) {
    throw damaged_zip(file, fmt::format("{} cannot be read: {}", name, zip.strerror(handle.get())));
  }
  if (stat.comp_method == ZIP_CM_DEFLATE) {
    const File inflated = File::anonymous();
    if (!read_member(member.get(), stat.size, [&](ByteSpan piece) { inflated.write(piece); })) {
      throw damaged_zip(file, name + " does not inflate to its size and checksum");
    }
    return {inflated, 0, stat.size, path};
  }

  // libzip tells no offsets. But after it has read a member's first byte, its stream is just past
  // it.
  std::byte first{};
  const zip_int64_t length = zip.fread(member.get(), &first, 1);
  const auto start = static_cast<std::uint64_t>(::ftello(stream) - length);
  if (length < 0 || !fits_within(start, stat.comp_size, file.size())) {
    throw damaged_zip(file, name + " lies outside it");
  }
  if (stat.size != stat.comp_size) {
    throw damaged_zip(file, fmt::format("the sizes of {} disagree", name));
  }
  const std::uint64_t rest = stat.size - static_cast<std::uint64_t>(length);
  if (crc == Crc::Check && !read_member(member.get(), rest, [](ByteSpan) {})) {
    throw damaged_zip(file, name + " does not match its checksum");
  }
  return {file, start, stat.size, path};
}

void write_zip(const fs::path& path, const fs::path& shown, const std::string& folder,
               const std::vector<ZipMember>& members) {
  const Libzip& zip = libzip();
  ZipHandle handle(zip.open(path.c_str(), ZIP_CREATE | ZIP_EXCL, nullptr), zip.discard);
  const auto require = [&](bool has_succeeded) {
    if (!has_succeeded) {
      throw SystemError("{}: cannot write it: {}", shown.string(),
                        handle ? zip.strerror(handle.get()) : last_system_error());
    }
  };
  const auto describe = [&](zip_int64_t added, std::uint32_t mode) {
    // The date is 1 January 1980, so that packing is repeatable.
    constexpr zip_uint16_t date = 0x21;
    const auto index = static_cast<zip_uint64_t>(added);
    require(added >= 0 && zip.set_file_compression(handle.get(), index, ZIP_CM_STORE, 0) == 0 &&
            zip.file_set_dostime(handle.get(), index, 0, date, 0) == 0 &&
            zip.file_set_external_attributes(handle.get(), index, 0, ZIP_OPSYS_UNIX, mode << 16) ==
                0);
  };
  require(handle != nullptr);
  describe(zip.dir_add(handle.get(), folder.c_str(), ZIP_FL_ENC_UTF_8), S_IFDIR | 0700);
  for (const auto& [name, contents] : members) {
    // To a file source, a size of zero means the whole rest of the file.
    const auto size = static_cast<zip_int64_t>(contents.size());
    zip_source_t* source = size == 0 ? zip.source_buffer(handle.get(), nullptr, 0, 0)
                                     : zip.source_filep(handle.get(), stream_of(contents.file()),
                                                        contents.start(), size);
    require(source != nullptr);
    describe(zip.file_add(handle.get(), (folder + name).c_str(), source, ZIP_FL_ENC_UTF_8),
             S_IFREG | 0600);
  }

  std::atomic<std::uint64_t> percent = 0;
  const Progress progress("packing", 100, {}, [&] { return percent.load(); });
  const auto note = [](zip_t*, double fraction, void* state) {
    *static_cast<decltype(percent)*>(state) = static_cast<std::uint64_t>(100 * fraction);
  };
  zip.register_progress_callback_with_state(handle.get(), 0.01, note, nullptr, &percent);
  // Closing does all the writing, and frees the archive only if that succeeds.
  require(zip.close(handle.get()) == 0);
  std::ignore = handle.release();
}

}  // namespace ptxstep
