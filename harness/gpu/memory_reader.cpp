#include "harness/gpu/memory_reader.hpp"

#include <array>
#include <chrono>
#include <numeric>
#include <thread>

#include "base/blob.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t min_size_worth_hashing = mib;

// One block of 256 threads for each 64 KiB page. Each 8-byte word is multiplied by an odd number
// that depends on its place and then mixed, both reversibly, so a change to any one word changes
// the sum and a page of zeros sums to zero. A second sum, mixed further, widens the hash to 128
// bits. It is PTX so that the driver alone can load it, on any GPU.
constexpr const char* page_hasher_ptx = R"(
.version 6.3
.target sm_50
.address_size 64

.visible .entry hash_pages(.param .u64 pages, .param .u64 hashes) .reqntid 256, 1, 1
{
  .shared .align 8 .b64 total[2];
  .reg .pred %done, %first;
  .reg .b32 %thread, %page, %word;
  .reg .b64 %at, %out, %x, %y, %low, %high;

  mov.u32 %thread, %tid.x;
  mov.u32 %page, %ctaid.x;
  setp.eq.u32 %first, %thread, 0;
  @%first st.shared.u64 [total], 0;
  @%first st.shared.u64 [total+8], 0;
  bar.sync 0;

  ld.param.u64 %at, [pages];
  mad.wide.u32 %at, %page, 65536, %at;
  mad.wide.u32 %at, %thread, 8, %at;
  mov.u32 %word, %thread;
  mov.u64 %low, 0;
  mov.u64 %high, 0;
next_word:
  ld.global.u64 %x, [%at];
  shr.u64 %y, %x, 32;
  xor.b64 %x, %x, %y;
  cvt.u64.u32 %y, %word;
  mad.lo.u64 %y, %y, 0x3C6EF372FE94F82A, 0x9E3779B97F4A7C15;
  mul.lo.u64 %x, %x, %y;
  shr.u64 %y, %x, 29;
  xor.b64 %x, %x, %y;
  mul.lo.u64 %x, %x, 0xBF58476D1CE4E5B9;
  shr.u64 %y, %x, 32;
  xor.b64 %x, %x, %y;
  add.u64 %low, %low, %x;
  mul.lo.u64 %x, %x, 0x94D049BB133111EB;
  shr.u64 %y, %x, 31;
  xor.b64 %x, %x, %y;
  add.u64 %high, %high, %x;
  add.u64 %at, %at, 2048;
  add.u32 %word, %word, 256;
  setp.ge.u32 %done, %word, 8192;
  @!%done bra next_word;

  red.shared.add.u64 [total], %low;
  red.shared.add.u64 [total+8], %high;
  bar.sync 0;
  @!%first ret;
  ld.shared.u64 %low, [total];
  ld.shared.u64 %high, [total+8];
  ld.param.u64 %out, [hashes];
  mad.wide.u32 %out, %page, 16, %out;
  st.global.v2.u64 [%out], {%low, %high};
  ret;
}
)";

}  // namespace

MemoryReader::MemoryReader(MutableByteSpan staging, double timeout)
    : timeout_(timeout),
      stream_(make_stream()),
      staging_(staging),
      registration_(register_host_memory(staging)),
      staging_on_device_(device_address_of(staging.data())),
      hasher_(page_hasher_ptx),
      hash_pages_(hasher_.find("hash_pages")) {}

void MemoryReader::wait() const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(timeout_);
  while (timeout_ > 0 && driver().cuStreamQuery.attempt(stream_.get()) == CUDA_ERROR_NOT_READY) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw DriverError("copying from a busy GPU", CUDA_ERROR_TIMEOUT);
    }
    std::this_thread::yield();
  }
  driver().cuStreamSynchronize(stream_.get());
}

PageFingerprints MemoryReader::fingerprint(DeviceAddress address, std::uint64_t size) {
  if (size < min_size_worth_hashing || address.value % 8 != 0) {
    return {};
  }
  PageFingerprints hashes(size / page_size);
  const std::uint64_t batch = staging_.size() / sizeof(Digest);
  for (std::uint64_t first = 0; first < hashes.size(); first += batch) {
    const auto count = static_cast<unsigned>(std::min(batch, hashes.size() - first));
    std::uint64_t pages = address.value + first * page_size;
    std::array<void*, 2> arguments{&pages, &staging_on_device_};
    driver().cuLaunchKernel(hash_pages_, count, 1, 1, 256, 1, 1, 0, stream_.get(), arguments.data(),
                            nullptr);
    wait();
    std::copy_n(reinterpret_cast<const Digest*>(staging_.data()), count, &hashes[first]);
  }
  return hashes;
}

void MemoryReader::read_changed(DeviceAddress address, std::uint64_t size, PageFingerprints& known,
                                const PageSink& sink, const Copier& copy) {
  PageFingerprints current = fingerprint(address, size);
  known.resize(current.size());
  std::vector<std::uint64_t> pages;
  for (std::uint64_t index = 0; index < divide_up(size, page_size); ++index) {
    if (index >= current.size() || current[index] != known[index]) {
      pages.push_back(index);
    }
  }
  copy_pages(address, size, pages, sink, copy);
  known = std::move(current);
}

void MemoryReader::read_all(DeviceAddress address, std::uint64_t size, const PageSink& sink,
                            const Copier& copy) {
  std::vector<std::uint64_t> pages(divide_up(size, page_size));
  std::iota(pages.begin(), pages.end(), 0);
  copy_pages(address, size, pages, sink, copy);
}

void MemoryReader::copy_pages(DeviceAddress address, std::uint64_t size,
                              const std::vector<std::uint64_t>& pages, const PageSink& sink,
                              const Copier& copy) {
  for (std::span rest(pages); !rest.empty();) {
    const auto batch = rest.first(std::min<std::size_t>(rest.size(), staging_.size() / page_size));
    rest = rest.subspan(batch.size());
    for (std::size_t first = 0; first < batch.size();) {
      std::size_t end = first + 1;
      while (end < batch.size() && batch[end] == batch[end - 1] + 1) {
        ++end;
      }
      const std::uint64_t offset = batch[first] * page_size;
      const CUdeviceptr to = staging_on_device_ + first * page_size;
      const std::size_t length = std::min((end - first) * page_size, size - offset);
      if (copy) {
        copy(to, address.value + offset, length, stream_.get());
      } else {
        driver().cuMemcpyAsync(to, address.value + offset, length, stream_.get());
      }
      first = end;
    }
    wait();
    std::vector<PageView> views;
    for (const std::uint64_t index : batch) {
      views.push_back({index, staging_.subspan(views.size() * page_size,
                                               std::min(page_size, size - index * page_size))});
    }
    sink(views);
  }
}

}  // namespace ptxstep
