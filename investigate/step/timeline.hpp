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

/// Where the bytes that were found at a location came from, as far as the traced threads show.
struct Provenances {
  std::vector<ValueRef> stores;
  std::vector<ValueRef> atomics;  ///< All that touch it. If there are any, nothing else is set.
  /// A store by another thread that no barrier puts before or after.
  std::optional<ValueRef> rival;
  bool has_unstored_bytes = false;
  bool is_contradicted = false;  ///< The bytes are not those of the last store, or the inputs'.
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

  /// Traces the thread's cluster, and then its warp or itself alone if that cut it short.
  void trace_around(std::uint64_t thread);
  void trace(ThreadRange threads);
  void forget();

  /// Of a thread that has been traced.
  const ptx::History& history(std::uint64_t thread) const { return histories_.at(thread); }
  bool has(std::uint64_t thread) const { return histories_.contains(thread); }
  /// Whether all of its block was followed to the end.
  bool is_whole_around(std::uint64_t thread) const;
  const ptx::Event& event(EventRef at) const { return history(at.thread).event(at.index); }
  const ptx::TraceSite& site(EventRef at) const { return history(at.thread).site(at.index); }
  std::span<const ptx::TracedValue> inputs(EventRef at) const {
    return history(at.thread).inputs(at.index);
  }
  std::span<const ptx::TracedValue> results(EventRef at) const {
    return history(at.thread).results(at.index);
  }
  /// Zero for an event that has no such result.
  std::uint64_t bits(ValueRef value) const;
  /// The same visit to a site by another thread, or in another timeline of the same code.
  std::optional<EventRef> find(std::uint64_t thread, const ptx::Event& like) const;

  /// Of one element of an access.
  Location location_of(ValueRef value) const;
  Provenances provenance_of_load(ValueRef load);
  /// Whether the load would have found that a store had left `bits` at another address.
  bool would_load(ValueRef load, std::uint64_t address, std::uint64_t bits);
  Provenances provenance_of_output(const Location& location);
  /// What global memory held. Nothing outside the buffers.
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
  /// With no reader, every write is before the launch's end.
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
  /// By a hash of the word that they touch. A thread's are together, and in its order.
  std::optional<std::pmr::unordered_map<std::uint64_t, std::pmr::vector<ValueRef>>> writes_{
      &arena_};
  std::map<std::size_t, BlobReader> before_;
  std::map<std::size_t, BlobReader> after_;
};

}  // namespace ptxstep
