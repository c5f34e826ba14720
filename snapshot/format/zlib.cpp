#include "snapshot/format/zlib.hpp"

#include <memory>

#define ZLIB_CONST
#include <zlib.h>

#include "base/shared_library.hpp"

namespace ptxstep {
namespace {

struct ZlibFunctions {
  SharedLibrary library{"libz.so.1"};
  decltype(&crc32_z) extend = library.require<decltype(crc32_z)>("crc32_z");
  decltype(&inflateInit2_) start = library.require<decltype(inflateInit2_)>("inflateInit2_");
  decltype(&inflate) advance = library.require<decltype(inflate)>("inflate");
  decltype(&inflateEnd) end = library.require<decltype(inflateEnd)>("inflateEnd");
};

const ZlibFunctions& zlib_functions() {
  static const ZlibFunctions functions;
  return functions;
}

}  // namespace

std::uint32_t extend_crc(std::uint32_t crc, ByteSpan bytes) {
  const auto* data = reinterpret_cast<const Bytef*>(bytes.data());
  return bytes.empty()
             ? crc
             : static_cast<std::uint32_t>(zlib_functions().extend(crc, data, bytes.size()));
}

bool inflate_to_file(const FilePart& deflated, std::uint64_t size, const File& out) {
  const ZlibFunctions& zlib = zlib_functions();
  z_stream stream{};
  if (zlib.start(&stream, -MAX_WBITS, ZLIB_VERSION, sizeof(stream)) != Z_OK) {
    throw SystemError("{}: zlib cannot start to inflate it", deflated.path().string());
  }
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ender(&stream, zlib.end);

  Bytes input;
  Bytes output(64 * kib);
  for (int status = Z_OK; status != Z_STREAM_END;) {
    if (stream.avail_in == 0) {
      input = deflated.read(stream.total_in, std::min(64 * kib, deflated.size() - stream.total_in));
      stream.next_in = reinterpret_cast<const Bytef*>(input.data());
      stream.avail_in = static_cast<uInt>(input.size());
    }
    stream.next_out = reinterpret_cast<Bytef*>(output.data());
    stream.avail_out = static_cast<uInt>(output.size());
    status = zlib.advance(&stream, Z_NO_FLUSH);
    if ((status != Z_OK && status != Z_STREAM_END) || stream.total_out > size) {
      return false;
    }
    out.write(ByteSpan(output).first(output.size() - stream.avail_out));
  }
  return stream.total_out == size;
}

}  // namespace ptxstep
