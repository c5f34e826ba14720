#include "harness/gpu/page_window.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace ptxstep {
namespace {

MutableByteSpan map_window(int flags, int descriptor) {
  void* start = ::mmap(nullptr, PageWindow::size, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (start == MAP_FAILED) {
    throw SystemError("cannot map memory for the GPU's pages: {}", last_system_error());
  }
  return {static_cast<std::byte*>(start), PageWindow::size};
}

}  // namespace

File PageWindow::make_file() {
  File file(::memfd_create("ptxstep-pages", MFD_CLOEXEC), "shared memory");
  if (file.descriptor() < 0 || ::ftruncate(file.descriptor(), size) != 0) {
    throw SystemError("cannot make shared memory for the GPU's pages: {}", last_system_error());
  }
  return file;
}

PageWindow::PageWindow() : bytes_(map_window(MAP_PRIVATE | MAP_ANONYMOUS, -1)) {}

PageWindow::PageWindow(const File& file) : bytes_(map_window(MAP_SHARED, file.descriptor())) {}

PageWindow::~PageWindow() { ::munmap(bytes_.data(), bytes_.size()); }

std::vector<PageView> PageWindow::views_of(const Json& indices, std::uint64_t range_size) const {
  const Blob shape(range_size);
  std::vector<PageView> views;
  for (const std::uint64_t index : indices) {
    if (index >= shape.page_count() || views.size() == size / page_size) {
      throw InternalError("page {} was offered, and was not asked for", index);
    }
    views.push_back({index, bytes_.subspan(views.size() * page_size, shape.page_length(index))});
  }
  return views;
}

void offer_pages(const Channel& channel, std::span<const PageView> pages) {
  Json indices = Json::array();
  for (const PageView& page : pages) {
    indices.push_back(page.index);
  }
  if (!channel.send({{"pages", indices}}) || !channel.receive()) {
    throw SystemError("the process that asked for the GPU's memory has gone");
  }
}

}  // namespace ptxstep
