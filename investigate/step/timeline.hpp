#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "investigate/step/tracer.hpp"
#include "ptx/trace/history.hpp"

namespace ptxstep {

struct EventRef {
  std::uint64_t thread = 0;
  std::uint32_t index = 0;

  friend auto operator<=>(const EventRef&, const EventRef&) = default;
};

/// One of an event's results, or one element of what it stored.
struct ValueRef {
  EventRef event;
  std::uint16_t index = 0;

  friend auto operator<=>(const ValueRef&, const ValueRef&) = default;
};

/// At most 8 bytes of memory, as one thread addresses them.
struct Location {
  ptx::RecordedSpace space = ptx::RecordedSpace::Global;
  std::uint64_t thread = 0;
  std::uint64_t address = 0;
  std::uint32_t size = 0;
};

/// The writes that produced the bytes at a location, as far as the traced threads show.
struct Provenances {
  std::vector<ValueRef> stores;
  /// All writes to the location, if any is atomic. Nothing else is then set.
  std::vector<ValueRef> atomics;
  /// A store by another thread that no barrier orders with the access.
  std::optional<ValueRef> conflicting;
  bool has_unstored_bytes = false;
  bool is_contradicted = false;  ///< The bytes differ from the last store, or else from the input.
};

/// What one side's threads did. A block is traced when it is first asked about.
class Timeline {
 public:
  Timeline(const Side& side, std::shared_ptr<const ptx::TracedKernel> kernel,
           std::unique_ptr<Tracer> tracer);

  const Side& side() const { return side_; }
  const ptx::TracedKernel& kernel() const { return *kernel_; }
  Tracer& tracer() { return *tracer_; }
  ptx::Evaluator& evaluator() { return evaluator_; }
  std::uint64_t block_size() const { return side_.launch.shape.block.volume(); }
  ThreadRange block_of(std::uint64_t thread) const {
    return {thread / block_size() * block_size(), block_size()};
  }

  /// Traces the thread's cluster. If its history is truncated, retraces its warp, then the thread.
  void trace_around(std::uint64_t thread);
  void trace(ThreadRange threads);
  void forget();

  /// The thread must have been traced.
  const ptx::History& history(std::uint64_t thread) const { return histories_.at(thread); }
  bool has(std::uint64_t thread) const { return histories_.contains(thread); }
  /// Whether no traced thread of this thread's block has a truncated history.
  bool is_whole_around(std::uint64_t thread) const;
  const ptx::Event& event(EventRef at) const { return history(at.thread).event(at.index); }
  const ptx::TraceSite& site(EventRef at) const { return history(at.thread).site(at.index); }
  std::span<const ptx::TracedValue> inputs(EventRef at) const {
    return history(at.thread).inputs(at.index);
  }
  std::span<const ptx::TracedValue> results(EventRef at) const {
    return history(at.thread).results(at.index);
  }
  /// Returns zero if the event has no such result.
  std::uint64_t bits(ValueRef value) const;
  /// Finds in `thread` the same visit to the same site as `like`, which may come from another
  /// thread or from another timeline of the same code.
  std::optional<EventRef> find(std::uint64_t thread, const ptx::Event& like) const;

  /// Returns the location of one element of an access.
  Location location_of(ValueRef value) const;
  Provenances provenance_of_load(ValueRef load);
  /// Whether the load, redirected to `address`, would have read `bits` from a store.
  bool would_load(ValueRef load, std::uint64_t address, std::uint64_t bits);
  Provenances provenance_of_output(const Location& location);
  /// These two read global memory before and after the launch. They return nothing outside buffers.
  std::optional<std::uint64_t> bits_before(const Location& location);
  std::optional<std::uint64_t> bits_after(const Location& location);
  std::optional<BufferOffset> resolve(std::uint64_t address) const {
    return addresses_.resolve({address});
  }

 private:
  void index_stores(std::uint64_t thread);
  std::uint64_t key_of(const Location& location, std::uint64_t address) const;
  std::vector<ValueRef> writes_to(const Location& location,
                                  const std::optional<EventRef>& reader) const;
  bool are_unordered(EventRef a, EventRef b) const;
  /// With no reader, the read is at the end of the launch, so every write comes before it.
  bool is_before(EventRef write, const std::optional<EventRef>& reader) const;
  std::optional<ValueRef> last_before(const std::vector<ValueRef>& writes,
                                      const std::optional<EventRef>& reader) const;
  Provenances provenance(const Location& location, std::uint64_t found,
                         const std::optional<EventRef>& reader);
  std::optional<std::uint64_t> read(std::map<std::size_t, BlobReader>& readers,
                                    const Location& location, bool after);

  const Side& side_;
  std::shared_ptr<const ptx::TracedKernel> kernel_;
  std::unique_ptr<Tracer> tracer_;
  ptx::Evaluator evaluator_;
  AddressMap addresses_;
  Dim3 cluster_;
  ptx::SpillArena arena_;
  std::map<std::uint64_t, ptx::History> histories_;
  std::set<std::uint64_t> traced_alone_;
  /// Writes, by a hash of the word that they touch. Each thread's are adjacent, in program order.
  std::optional<std::pmr::unordered_map<std::uint64_t, std::pmr::vector<ValueRef>>> writes_{
      &arena_};
  std::map<std::size_t, BlobReader> before_;
  std::map<std::size_t, BlobReader> after_;
};

}  // namespace ptxstep
