#include "snapshot/format/zip_writer.hpp"

#include <memory>

#include <minizip/zip.h>
#include <sys/stat.h>

#include "base/progress.hpp"
#include "snapshot/format/zip_stream.hpp"

namespace ptxstep {
namespace {

int begin_zip_member(zipFile zip, const std::string& name, std::uint32_t mode, std::uint64_t size) {
  constexpr uLong made_on_unix = 0x032d;
  constexpr uLong name_is_utf8 = 1U << 11;
  zip_fileinfo info{};
  // A fixed date makes packing repeatable.
  info.tmz_date.tm_mday = 1;
  info.tmz_date.tm_year = 1980;
  info.external_fa = uLong{mode} << 16;
  return zipOpenNewFileInZip4_64(zip, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr,
                                 /*method=*/0, /*level=*/0, /*raw=*/0, 0, 0, 0, nullptr, 0,
                                 made_on_unix, name_is_utf8, size >= UINT32_MAX ? 1 : 0);
}

}  // namespace

std::uint64_t write_zip(File out, const std::string& folder, const std::vector<FileToZip>& files) {
  ZipStream stream(std::move(out));
  const auto check = [&](int status) {
    stream.rethrow();
    if (status != ZIP_OK) {
      throw SystemError("{}: minizip cannot write it (error {})", stream.file().path().string(),
                        status);
    }
  };
  zlib_filefunc64_def functions = stream.functions();
  const auto abandon = [](zipFile open) { zipClose(open, nullptr); };
  std::unique_ptr<void, decltype(abandon)> zip(
      zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions), abandon);
  check(begin_zip_member(zip.get(), folder, S_IFDIR | 0700, 0));
  for (const auto& [name, contents] : files) {
    const std::uint64_t size = contents.size();
    check(begin_zip_member(zip.get(), folder + name, S_IFREG | 0600, size));
    Progress progress("packing", size);
    contents.stream(size, [&](ByteSpan piece) {
      check(zipWriteInFileInZip(zip.get(), piece.data(), static_cast<unsigned>(piece.size())));
      progress.advance(piece.size());
    });
  }
  check(zipClose(zip.release(), nullptr));
  return stream.file().size();
}

}  // namespace ptxstep
