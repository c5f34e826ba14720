#pragma once

#include <memory_resource>
#include <optional>
#include <vector>

#include "base/files.hpp"

namespace ptxstep::ptx {

/// Memory for traces, which may exceed the host's RAM. The first part is anonymous memory. The rest
/// is a mapped temporary file, of which only recently used pages stay resident. Nothing is freed
/// before `release`.
class SpillArena final : public std::pmr::memory_resource {
 public:
  SpillArena() = default;
  SpillArena(const SpillArena&) = delete;
  SpillArena& operator=(const SpillArena&) = delete;
  ~SpillArena() override { release(); }

  /// Call this at each use of the memory. It may evict pages, but pointers stay valid.
  void note_access() {
    constexpr std::uint32_t accesses_between_checks = 4096;
    if (file_ && ++accesses_ % accesses_between_checks == 0) {
      evict_if_grown();
    }
  }
  /// Drops all of the file's pages from resident memory.
  void evict();
  void release();

 private:
  void* do_allocate(std::size_t size, std::size_t alignment) override;
  void do_deallocate(void* /*place*/, std::size_t /*size*/, std::size_t /*alignment*/) override {}
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  void add_mapping(std::uint64_t size);
  void evict_if_grown();

  std::vector<MutableByteSpan> mappings_;
  std::uint64_t used_of_last_ = 0;
  std::optional<File> file_;
  std::uint64_t file_size_ = 0;
  std::uint64_t faults_at_eviction_ = 0;
  std::uint32_t accesses_ = 0;
};

}  // namespace ptxstep::ptx
