#pragma once

// The state that Marks keeps for each context and stream. The lock in Marks guards all of it.

#include <array>
#include <deque>

#include "capture/guest/backup_arena.hpp"
#include "capture/guest/submission.hpp"

namespace ptxstep {

/// Consecutive launches of one stream, with a mark before the first and none between them.
struct MarkedBatch {
  std::uint32_t number = 0;
  std::vector<Submission> submissions;
  BackupArena::Backup backup;
  const BackupArena* arena = nullptr;
  CUevent ended = nullptr;    ///< Set if something other than a mark comes next.
  bool is_unordered = false;  ///< Two threads added to it at once.
  /// How many copies and memsets the program had issued when the batch began.
  std::uint64_t transfers_before = 0;
  /// Whether a copy or memset came between the batch and the next mark. Set only by `in_flight`.
  bool is_followed_by_transfer = false;
};

/// The numbers of the last batch that began, and of the last that a backup found to have ended.
struct MarkWords {
  std::atomic<std::uint32_t> started = 0;
  std::atomic<std::uint32_t> finished = 0;
};

/// One context's marks. The page is the guest's own memory, so it stays readable after the context
/// is destroyed. For that reason this object is never destroyed.
struct ContextMarks {
  /// A whole number of the host's pages, so that pinning it pins nothing of the program's.
  struct alignas(64 * kib) Page {
    std::array<MarkWords, 64 * kib / sizeof(MarkWords)> words;
  };

  /// Creates the resources in the current context.
  explicit ContextMarks(CUdevice device);

  std::size_t take_words();

  std::unique_ptr<Page> page = std::make_unique<Page>();
  Owned<void*> registration = register_host_memory(std::as_writable_bytes(std::span(page->words)));
  CUdeviceptr page_on_device = device_address_of(page.get());
  std::size_t words_used = 0;
  std::vector<std::size_t> free_words;
  std::vector<CUevent> free_events;
  /// This event is never recorded, so a query of it reveals only whether the context has faulted.
  Owned<CUevent> probe = make_event(CU_EVENT_DISABLE_TIMING);
  std::optional<CopyKernel> copier;
  std::unique_ptr<BackupArena> arena;
};

struct StreamMarks {
  StreamMarks(std::shared_ptr<GpuStream> marked, ContextMarks& owner);

  CUdeviceptr words_on_device() const { return context.page_on_device + word * sizeof(MarkWords); }

  MarkedBatch& add_batch();
  void begin_call(std::uint64_t other_work) {
    ++calls;
    ++changes;
    other_work_at_launch = other_work;
  }
  /// Copies the parameters from `call` into `kernel`, if its function has been resolved.
  void keep_parameters(KernelCall& kernel, const LaunchCall* call);
  /// Drops the batches up to and including `number`.
  void finish_up_to(std::uint32_t number);
  /// Drops the batches that the marks show to have ended.
  void drop_finished();
  /// Returns the batch that has begun and not ended, or null.
  const MarkedBatch* running();

  std::shared_ptr<GpuStream> stream;
  ContextMarks& context;
  std::size_t word;

  std::deque<MarkedBatch> batches;  ///< The batches that are not known to have finished.
  std::uint32_t last_number;
  std::uint64_t changes = 0;
  int calls = 0;  ///< The program's launches in this stream that have not returned.
  int users = 0;  ///< The threads that use this object without holding the lock.
  std::uint64_t other_work_at_launch = 0;

  // Between launches the program evicts all of this from the cache, and allocating then costs as
  // much as the rest of a launch's bookkeeping. So buffers are reused, the newest first.
  std::vector<std::vector<Submission>> spare_lists;
  std::vector<Bytes> spare_parameters;

  // The watchdog uses these to detect a hang.
  std::optional<std::uint32_t> waited_for;
  GuestClock::time_point running_since;
  bool is_overdue = false;
};

}  // namespace ptxstep
