#include "snapshot/format/zip_stream.hpp"

namespace ptxstep {
namespace {

ZipStream& zip_stream_of(voidpf opaque) { return *static_cast<ZipStream*>(opaque); }

}  // namespace

template <typename Transfer>
uLong ZipStream::advance(uLong size, const Transfer& transfer) noexcept {
  try {
    if (size != 0) {
      transfer();
      position_ += size;
      size_ = std::max(size_, position_);
    }
    return size;
  } catch (...) {
    error_ = std::current_exception();
    return 0;
  }
}

zlib_filefunc64_def ZipStream::functions() {
  zlib_filefunc64_def functions{};
  functions.opaque = this;
  functions.zopen64_file = [](voidpf opaque, const void*, int) { return opaque; };
  functions.zclose_file = [](voidpf, voidpf) { return 0; };
  functions.zerror_file = [](voidpf opaque, voidpf) {
    return zip_stream_of(opaque).error_ ? 1 : 0;
  };
  functions.ztell64_file = [](voidpf opaque, voidpf) -> ZPOS64_T {
    return zip_stream_of(opaque).position_;
  };
  functions.zseek64_file = [](voidpf opaque, voidpf, ZPOS64_T offset, int origin) -> long {
    ZipStream& stream = zip_stream_of(opaque);
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) {
      offset += stream.position_;
    }
    stream.position_ = origin == ZLIB_FILEFUNC_SEEK_END ? stream.size_ + offset : offset;
    return 0;
  };
  functions.zread_file = [](voidpf opaque, voidpf, void* data, uLong size) {
    ZipStream& stream = zip_stream_of(opaque);
    const uLong length =
        std::min<std::uint64_t>(size, stream.size_ - std::min(stream.size_, stream.position_));
    return stream.advance(length, [&] {
      stream.file_.read_at(stream.position_, {static_cast<std::byte*>(data), length});
    });
  };
  functions.zwrite_file = [](voidpf opaque, voidpf, const void* data, uLong size) {
    ZipStream& stream = zip_stream_of(opaque);
    return stream.advance(size, [&] {
      stream.file_.write_at(stream.position_, {static_cast<const std::byte*>(data), size});
    });
  };
  return functions;
}

void ZipStream::rethrow() const {
  if (error_) {
    std::rethrow_exception(error_);
  }
}

}  // namespace ptxstep
