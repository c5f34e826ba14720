// The functions that NVIDIA's Sanitizer API calls from a kernel's machine code, before each
// instruction of their kind. NVRTC compiles them for the GPU at hand.

#include "patch_format.hpp"

using namespace ptxstep::patch;

namespace {

constexpr int go_on = 0;
constexpr int end_warp = 1;

// The Sanitizer API's flags and kinds.
constexpr U32 reads = 1;
constexpr U32 writes = 2;
constexpr U32 prefetches = 8;
constexpr U32 first_arrival_kind = 2;
constexpr U32 wait_kind = 6;

/// In a cluster, the bits above these say whose shared memory an address is in.
constexpr U32 shared_offset_mask = 0xFFFFFF;
constexpr U64 local_window = 1U << 24U;

// An owner word holds a thread's number and these.
constexpr U32 was_written = 1U << 31U;
constexpr U32 has_several_threads = 1U << 30U;
constexpr U32 has_plain_access = 1U << 29U;
constexpr U32 contended = was_written | has_several_threads | has_plain_access;

#define INLINE __device__ __forceinline__

template <typename T>
INLINE T now(const T& word) {
  return *static_cast<const volatile T*>(&word);
}

/// Thousands of threads say the same, and most need only look.
INLINE void set_bits(U32& word, U32 bits) {
  if ((word & bits) != bits) {
    atomicOr(&word, bits);
  }
}

INLINE U64 mixed(U64 hash, U64 word) {
  hash = (hash ^ word) * 0xBF58476D1CE4E5B9;
  return hash ^ (hash >> 32U);
}

struct Access {
  Space space;
  Direction direction;
  U64 address;
  U32 size;
  U32 used;  ///< A bit for each byte. The compiler widens loads.
  const void* value;
};

INLINE Direction direction_of(U32 flags, const void* data) {
  if ((flags & writes) == 0) {
    return Direction::Load;
  }
  return (flags & reads) != 0 || data == nullptr ? Direction::Atomic : Direction::Store;
}

INLINE Access access_of(Space space, U64 address, U32 size, U32 flags, const void* data) {
  const U32 all = size >= 32 ? ~0U : (1U << size) - 1;
  if ((flags & writes) == 0) {
    const U32 used = data != nullptr ? *static_cast<const U32*>(data) & all : all;
    return {space, Direction::Load, address, size, used != 0 ? used : all, nullptr};
  }
  return {space, direction_of(flags, data), address, size, all, data};
}

INLINE U32 uses_of(U64 address, U32 size, Direction direction) {
  return ((static_cast<U32>(address) | size) & 15U) |
         (direction == Direction::Load ? was_loaded : was_stored) |
         (direction == Direction::Atomic ? had_atomics : 0);
}

/// The last range that starts at or before the address, or else the first.
INLINE Range* range_before(State& state, U64 address) {
  auto* low = reinterpret_cast<Range*>(reinterpret_cast<char*>(&state) + state.ranges_at);
#pragma unroll 1
  for (U32 count = state.range_count; count > 1; count -= count / 2) {
    low += low[count / 2].begin <= address ? count / 2 : 0;
  }
  return low;
}

/// One call of a patch.
class Call {
 public:
  INLINE Call(void* data, U64 pc)
      : state_(*static_cast<State*>(data)),
        pc_(pc),
        modes_(state_.modes),
        active_(__activemask()) {}

  INLINE bool has(U32 mode) const { return (modes_ & mode) != 0; }
  INLINE State& state() const { return state_; }

  static INLINE U32 lane() { return thread() % 32; }

  /// The same call for those lanes alone. All the call's lanes must come here.
  INLINE Call only(bool is_included) const {
    Call part = *this;
    part.active_ = __ballot_sync(active_, is_included);
    return part;
  }

  /// The code after a patch may count on its warp being together, as it was before.
  INLINE int end(bool is_bad = false) const {
    __syncwarp(active_);
    return is_bad && has(StopBadAccesses) ? end_warp : go_on;
  }

  INLINE void enter_block() const {
    if (has(HashBlocks)) {
      thread_hash() = 0;
    }
    if (has(FillShared)) {
      fill_shared();
    }
  }

  INLINE void leave_block() const {
    if (has(HashBlocks) && thread_hash() != 0) {
      atomicAdd(&block().hash, mixed(thread_hash(), thread() + 1));
    }
    for (U32 i = 0; i < state_.trap_count; ++i) {
      if (at<int>(state_.traps_at)[i] == pc()) {
        report(Offence::Trap, {});
      }
    }
    synchronise({EventKind::Exit}, false);
  }

  /// Returns whether the access would fault.
  INLINE bool on_global(const Access& access) const {
    Range* range =
        has(CheckBounds | FindOwners | LogContended | MarkFootprint) ? range_of(access) : nullptr;
    const bool is_bad = has(CheckBounds) && check_global(access, range);
    const bool is_followed = range != nullptr && range->owners_at != 0;
    if (has(FindOwners) && is_followed) {
      note_owner(access, *range);
    }
    if (has(LogContended)) {
      // A bulk copy's end is not seen, so its races cannot be judged.
      log_access(EventKind::GlobalAccess, access,
                 is_followed && access.size <= 32 && is_contended(access, *range));
    }
    if (has(LogBlocks)) {
      log({EventKind::GlobalStep}, is_chosen());
    }
    if (has(LogStores) && access.direction != Direction::Load && access.size <= 32) {
      log_access(EventKind::GlobalAccess, access, is_chosen());
    }
    if (has(MarkFootprint) && range != nullptr && is_chosen()) {
      mark_footprint(access, *range);
    }
    return is_bad;
  }

  /// The GPU stops a kernel whose warps wait at one barrier for different numbers of threads.
  INLINE void compare_counts(U32 number, U32 threads) const {
    if (state_.counts_at == 0 || threads == 0) {
      return;
    }
    U32& word = at<U32>(state_.counts_at)[U64{block_number()} * barriers_of_a_block + number];
    if (const U32 first = atomicCAS(&word, 0, threads); first != 0 && first != threads) {
      report(Offence::BarrierCount, {.address = first, .size = threads});
    }
  }

  /// `event` is left empty for an ordinary access.
  INLINE bool on_shared(Access access, Event event = {}) const {
    access.address &= shared_offset_mask;
    if (has(HashBlocks)) {
      thread_hash() = mixed(thread_hash(), access.address << 32U | static_cast<U32>(pc()));
    }
    if (has(LogBlocks) && event.kind == EventKind::SharedAccess) {
      log_access(event.kind, access, is_chosen());
    } else if (has(LogBlocks)) {
      log(event, is_chosen(), access.address);
    }
    return check_shared(access);
  }

  INLINE bool check_shared(const Access& access) const {
    return has(CheckBounds) &&
           check(access,
                 (access.address & shared_offset_mask) + last_used(access) < state_.shared_end);
  }

  INLINE bool on_local(const Access& access) const {
    const U64 depth = local_window - access.address;
    return has(CheckBounds) && check(access, depth >= access.size && depth <= state_.stack_bytes);
  }

  /// An event that is not `is_repeatable` may come a different number of times in each run.
  INLINE void synchronise(const Event& event, bool is_repeatable = true) const {
    if (has(HashBlocks) && is_repeatable) {
      thread_hash() = mixed(thread_hash(), U64{event.a ^ event.b} << 32U | static_cast<U32>(pc()));
    }
    if (has(LogBlocks | LogContended)) {
      log(event, has(LogContended) || is_chosen());
    }
  }

  /// Lanes may name different barriers or masks in one instruction.
  INLINE void synchronise_by_value(const Event& event, bool is_repeatable = true) const {
    Call alike = *this;
    alike.active_ = __match_any_sync(active_, U64{event.a} << 32U | event.b);
    alike.synchronise(event, is_repeatable);
  }

 private:
  template <typename T>
  INLINE T* at(U64 offset) const {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(&state_) + offset);
  }

  INLINE int pc() const { return static_cast<int>(pc_ - state_.code); }
  static INLINE U32 thread() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  }
  static INLINE U32 block_number() {
    return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  }
  static INLINE U32 last_used(const Access& access) {
    return access.size > 32 ? access.size - 1 : 31 - __clz(static_cast<int>(access.used));
  }
  static INLINE U32 first_used(const Access& access) {
    return __ffs(static_cast<int>(access.used)) - 1;
  }
  INLINE Block& block() const { return at<Block>(state_.blocks_at)[block_number()]; }
  INLINE bool is_chosen() const { return state_.blocks_at == 0 || block().is_chosen != 0; }

  /// A warp that is moved gets a wrong hash, which only makes its block one of a kind.
  INLINE U64& thread_hash() const {
    U32 multiprocessor = 0;
    U32 warp = 0;
    asm volatile("mov.u32 %0, %%smid; mov.u32 %1, %%warpid;" : "=r"(multiprocessor), "=r"(warp));
    const U32 slot = multiprocessor % max_multiprocessors * warps_of_a_multiprocessor +
                     warp % warps_of_a_multiprocessor;
    return at<U64>(state_.hashes_at)[slot * 32 + lane()];
  }

  INLINE Range* range_of(const Access& access) const {
    const U64 first = access.address + first_used(access);
    Range* low = range_before(state_, first);
    const bool fits = state_.range_count != 0 && low->begin <= first &&
                      access.address + last_used(access) < low->end && first < low->end;
    return fits ? low : nullptr;
  }

  INLINE bool check_global(const Access& access, Range* range) const {
    if (range != nullptr) {
      set_bits(range->uses, uses_of(access.address, access.size, access.direction));
    }
    if (state_.watched != 0 && state_.watched - access.address < access.size) {
      report(Offence::Watched, access);
    }
    const void* pointer = reinterpret_cast<const void*>(access.address);
    const bool is_bad =
        check(access, range != nullptr || __isConstant(pointer) || __isGridConstant(pointer));
    return is_bad && (!is_aligned(access) || !is_in_a_mapped_page(access.address));
  }

  /// The GPU lets an access pass if it is in one of a buffer's pages.
  INLINE bool is_in_a_mapped_page(U64 address) const {
    const Range* low = range_before(state_, address);
    const U64 page = address / mapping_size;
    return (low->begin / mapping_size <= page && page <= (low->end - 1) / mapping_size) ||
           (low[1].begin != 0 && low[1].begin / mapping_size == page);
  }

  static INLINE bool is_aligned(const Access& access) {
    return (access.address & (min(access.size, 16U) - 1)) == 0;
  }

  INLINE bool check(const Access& access, bool is_inside) const {
    const bool is_aligned = Call::is_aligned(access);
    if (!is_aligned || !is_inside) {
      report(is_aligned ? Offence::Outside : Offence::Misaligned, access);
    }
    return !is_aligned || !is_inside;
  }

  INLINE void report(Offence offence, const Access& access) const {
    const U64 key = U64{static_cast<U32>(pc())} << 8U | static_cast<U32>(offence) << 4U |
                    static_cast<U32>(access.space) << 1U | 1U;
    U32 index = mixed(0, key) % max_sites;
    for (U32 tries = 0;; ++tries, index = (index + 1) % max_sites) {
      const U64 held = atomicCAS(&state_.slots[index].key, 0, key);
      if (held == 0 || held == key) {
        break;
      }
      if (tries == max_sites) {
        return;
      }
    }
    SiteSlot& slot = state_.slots[index];
    atomicAdd(&slot.count, 1);
    const U64 rank = ~(U64{block_number()} << 10U | thread());
    while (rank > now(slot.lowest_thread)) {
      if (atomicCAS(&slot.lock, 0, 1) != 0) {
        continue;
      }
      if (rank > now(slot.lowest_thread)) {
        const U32 order =
            now(slot.order) != 0 ? now(slot.order) : atomicAdd(&state_.site_count, 1) + 1;
        reinterpret_cast<Site*>(state_.sites)[index] = {
            order,       pc(),           offence,  access.space,  access.direction,
            access.size, block_number(), thread(), access.address};
        slot.order = order;
        slot.lowest_thread = rank;
      }
      __threadfence_system();
      atomicExch(&slot.lock, 0);
    }
  }

  template <typename Visit>
  INLINE void for_each_owner(const Access& access, const Range& range, const Visit& visit) const {
    const U64 last = (access.address + last_used(access)) >> range.cell_shift;
    for (U64 cell = (access.address + first_used(access)) >> range.cell_shift; cell <= last;
         ++cell) {
      visit(at<U32>(range.owners_at)[cell & range.owner_mask]);
    }
  }

  INLINE void note_owner(const Access& access, const Range& range) const {
    const U64 number = U64{block_number()} * (blockDim.x * blockDim.y * blockDim.z) + thread();
    const U32 me = number % ~contended + 1;
    const U32 bits = (access.direction != Direction::Load ? was_written : 0) |
                     (access.direction != Direction::Atomic ? has_plain_access : 0);
    for_each_owner(access, range, [&](U32& word) {
      const U32 old = atomicCAS(&word, 0, me | bits);
      const U32 more = bits | ((old & ~contended) != me ? has_several_threads : 0);
      if (old != 0 && (old & more) != more &&
          ((atomicOr(&word, more) | more) & contended) == contended) {
        set_bits(state_.has_contended_words, 1);
      }
    });
  }

  INLINE bool is_contended(const Access& access, const Range& range) const {
    bool is_any = false;
    for_each_owner(access, range, [&](U32& word) { is_any |= (word & contended) == contended; });
    return is_any;
  }

  /// The copy on the GPU saves most writes to the host.
  INLINE void mark(U64 index) const {
    volatile char& on_gpu = at<char>(state_.marks_at)[index];
    if (on_gpu == 0) {
      reinterpret_cast<volatile char*>(state_.sites + max_sites * sizeof(Site))[index] = 1;
      __threadfence_system();
      on_gpu = 1;
    }
  }

  INLINE void mark_footprint(const Access& access, const Range& range) const {
    if (access.direction != Direction::Load) {
      mark(range.first_mark);
    }
    if (access.direction != Direction::Store) {
      const U64 end = min(access.address + access.size, range.end) - range.begin;
      for (U64 cell = (access.address + first_used(access) - range.begin) >> range.cell_shift;
           cell << range.cell_shift < end; ++cell) {
        mark(range.first_mark + 1 + cell);
      }
    }
  }

  INLINE void log_access(EventKind kind, const Access& access, bool is_wanted) const {
    log({.kind = kind, .a = access.size, .b = static_cast<U32>(access.direction), .c = access.used},
        is_wanted, access.address, access.value);
  }

  /// An event is in the log before its instruction runs, so the log's order is a possible one.
  INLINE void log(Event event, bool is_wanted, U64 address = 0, const void* value = nullptr) const {
    const U32 lanes = __ballot_sync(active_, is_wanted);
    if (!is_wanted) {
      return;
    }
    const U32 lane = Call::lane();
    const U32 leader = __ffs(static_cast<int>(lanes)) - 1;
    const U32 address_words = address_words_of(event.kind);
    const U32 lane_words = address_words + value_words_of(event);
    constexpr U32 head_words = sizeof(Event) / sizeof(U32);
    const U32 words = head_words + __popc(lanes) * lane_words;
    U64 start = lane == leader ? atomicAdd(&state_.log_used, words) : 0;
    start = __shfl_sync(lanes, start, static_cast<int>(leader));
    if (start + words > state_.log_capacity) {
      return;
    }
    U32* out = at<U32>(state_.log_at) + start;
    if (lane == leader) {
      *reinterpret_cast<Event*>(out) = {event.kind, pc(),    block_number(), thread() / 32,
                                        lanes,      event.a, event.b,        event.c};
    }
    out += head_words + __popc(lanes & ((1U << lane) - 1)) * lane_words;
    for (U32 i = 0; i < address_words; ++i) {
      out[i] = static_cast<U32>(address >> (32 * i));
    }
    for (U32 i = 0; lane_words > address_words && i < event.a; ++i) {
      reinterpret_cast<char*>(out + address_words)[i] = static_cast<const char*>(value)[i];
    }
  }

  /// The first warp to come does it. The block's other warps are resident, and can wait for that.
  INLINE void fill_shared() const {
    U32& progress = block().fill_state;
    const U32 leader = __ffs(static_cast<int>(active_)) - 1;
    const U32 lane = Call::lane();
    const U32 was = lane == leader ? atomicCAS(&progress, 0, 1) : 0;
    if (__shfl_sync(active_, was, static_cast<int>(leader)) == 0) {
      // What the system keeps at the start of the window is left alone.
      constexpr U32 start = __CUDA_ARCH__ >= 900 ? 1024 : 0;
      U32 base = 0;
#if __CUDA_ARCH__ >= 900
      asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(base));
#endif
      for (U32 offset = start + __popc(active_ & ((1U << lane) - 1)); offset < state_.shared_end;
           offset += __popc(active_)) {
        const bool is_inside = state_.fill_begin <= offset && offset < state_.fill_end;
        asm volatile("st.shared.u8 [%0], %1;" ::"r"(base << 24U | offset),
                     "r"(is_inside ? state_.fill_byte : 0));
      }
      __threadfence();
      __syncwarp(active_);
      atomicExch(&progress, 2);
    }
    while (now(progress) != 2) {
    }
    __threadfence();
  }

  State& state_;
  U64 pc_;
  U32 modes_;
  U32 active_;
};

INLINE U64 number_of(const void* pointer) { return reinterpret_cast<U64>(pointer); }

INLINE Access range_access(Space space, Direction direction, U64 address, U32 size) {
  return {space, direction, address, size, size >= 32 ? ~0U : (1U << size) - 1, nullptr};
}

}  // namespace

#define PATCH extern "C" __device__ __noinline__ __attribute__((used)) int

PATCH on_block_enter(void* data, U64 pc) {
  const Call call(data, pc);
  call.enter_block();
  return call.end();
}

PATCH on_block_exit(void* data, U64 pc) {
  const Call call(data, pc);
  call.leave_block();
  return call.end();
}

PATCH on_global(void* data, U64 pc, void* address, U32 size, U32 flags, const void* value) {
  const Call call(data, pc);
  return call.end((flags & prefetches) == 0 &&
                  call.on_global(access_of(Space::Global, number_of(address), size, flags, value)));
}

PATCH on_shared(void* data, U64 pc, void* address, U32 size, U32 flags, const void* value) {
  const Call call(data, pc);
  return call.end(call.on_shared(access_of(Space::Shared, number_of(address), size, flags, value)));
}

// These stand for the last two in PatchSet::Accesses. They only raise a doubt, which a run with all
// the patches then settles, so they have no registers to save.

PATCH screen_global(void* data, U64, void* pointer, U32 size, U32 flags, const void* value) {
  State& state = *static_cast<State*>(data);
  const U32 active = __activemask();
  const U32 uses = uses_of(number_of(pointer), size, direction_of(flags, value));
  const U64 address = number_of(pointer);
  if ((flags & prefetches) == 0) {
    Range& range = *range_before(state, address);
    if (address < range.begin || address >= range.end || size > range.end - address ||
        (address & (size - 1)) != 0) {
      state.has_doubts = 1;
    }
    set_bits(range.uses, uses);
  }
  __syncwarp(active);
  return go_on;
}

PATCH screen_shared(void* data, U64, void* pointer, U32 size, U32, const void*) {
  State& state = *static_cast<State*>(data);
  const U32 address = number_of(pointer) & shared_offset_mask;
  if ((address + size > state.shared_end) | ((address & (size - 1)) != 0)) {
    state.has_doubts = 1;
  }
  return go_on;
}

PATCH on_remote(void* data, U64 pc, void* address, U32 size, U32 flags, const void* value) {
  const Call call(data, pc);
  set_bits(call.state().has_remote_accesses, 1);
  return call.end(call.check_shared(
      access_of(Space::Shared, number_of(address) & shared_offset_mask, size, flags, value)));
}

PATCH on_local(void* data, U64 pc, void* address, U32 size, U32 flags, const void* value) {
  const Call call(data, pc);
  return call.end(call.on_local(access_of(Space::Local, number_of(address), size, flags, value)));
}

/// Only the lanes that give a row's address access memory. Their registers hold other rows' values.
PATCH on_matrix(void* data, U64 pc, U32 address, U32 size, U32 flags, U32 count, const void*) {
  const Call whole(data, pc);
  const bool is_store = (flags & writes) != 0;
  const Call rows = whole.only(Call::lane() < 8 * count);
  const Event event{.kind = is_store ? EventKind::MatrixStore : EventKind::SharedAccess, .a = size};
  return whole.end(
      Call::lane() < 8 * count &&
      rows.on_shared(
          range_access(Space::Shared, is_store ? Direction::Store : Direction::Load, address, size),
          event));
}

PATCH on_copy(void* data, U64 pc, void* source, U32 destination, U32 size) {
  const Call call(data, pc);
  const Call reading = call.only(source != nullptr);
  // A copy may read fewer bytes than it writes, and the callback does not say how many.
  Access read = range_access(Space::Global, Direction::Load, number_of(source), size);
  read.used = 1;
  const bool is_bad = source != nullptr && reading.on_global(read);
  const Access write = range_access(Space::Shared, Direction::Store, destination, size);
  return call.end(call.on_shared(write, {.kind = EventKind::CopyToShared, .a = size}) || is_bad);
}

PATCH on_copy_commit(void* data, U64 pc) {
  const Call call(data, pc);
  call.synchronise({EventKind::CopyCommit});
  return call.end();
}

PATCH on_copy_wait(void* data, U64 pc, U32 groups) {
  const Call call(data, pc);
  call.synchronise({.kind = EventKind::CopyWait, .a = groups});
  return call.end();
}

PATCH on_copy_signal(void* data, U64 pc, U32 barrier) {
  const Call call(data, pc);
  call.synchronise_by_value({.kind = EventKind::CopySignal, .b = barrier & shared_offset_mask});
  return call.end();
}

PATCH on_bulk_load(void* data, U64 pc, U64 source, U32 destination, U32 barrier, U32 pieces, U32) {
  const Call call(data, pc);
  const U32 size = 16 * (pieces & 0xFFFFU);
  if (size == 0) {
    return call.end();
  }
  const bool is_bad = call.on_global(range_access(Space::Global, Direction::Load, source, size));
  const Event event{
      .kind = EventKind::BulkCopyToShared, .a = size, .b = barrier & shared_offset_mask};
  return call.end(
      call.on_shared(range_access(Space::Shared, Direction::Store, destination, size), event) ||
      is_bad);
}

template <Direction direction>
INLINE int on_bulk_write(const Call& call, U64 destination, U32 source, U32 pieces) {
  const U32 size = 16 * pieces;
  return call.end(size != 0 &&
                  (call.on_global(range_access(Space::Global, direction, destination, size)) |
                   call.check_shared(range_access(Space::Shared, Direction::Load, source, size))));
}

PATCH on_bulk_store(void* data, U64 pc, U64 destination, U32 source, U32 pieces) {
  return on_bulk_write<Direction::Store>(Call(data, pc), destination, source, pieces);
}

PATCH on_bulk_reduction(void* data, U64 pc, U64 destination, U32 source, U32 pieces) {
  return on_bulk_write<Direction::Atomic>(Call(data, pc), destination, source, pieces);
}

PATCH on_barrier(void* data, U64 pc, U32 number, U32 threads, U32 flags) {
  const Call call(data, pc);
  call.compare_counts(number, threads);
  call.synchronise({.kind = EventKind::Barrier, .a = number, .b = threads, .c = flags & 1U});
  return call.end();
}

PATCH on_warp_sync(void* data, U64 pc, U32 mask) {
  const Call call(data, pc);
  call.synchronise_by_value({.kind = EventKind::WarpSync, .a = mask});
  return call.end();
}

/// It is called before an arrival, and after a wait that has succeeded.
PATCH on_mbarrier(void* data, U64 pc, void* barrier, U32 kind, U32) {
  const Call call(data, pc);
  const U32 address = number_of(barrier) & shared_offset_mask;
  if (kind >= first_arrival_kind && kind < wait_kind) {
    call.synchronise_by_value({.kind = EventKind::PhaseArrival, .b = address});
  } else if (kind == wait_kind) {
    call.synchronise_by_value({.kind = EventKind::PhaseWait, .b = address}, false);
  }
  return call.end();
}

PATCH on_cluster_arrival(void* data, U64 pc) {
  const Call call(data, pc);
  call.synchronise({.kind = EventKind::PhaseArrival, .b = cluster_barrier});
  return call.end();
}

PATCH on_cluster_wait(void* data, U64 pc) {
  const Call call(data, pc);
  call.synchronise({.kind = EventKind::PhaseWait, .b = cluster_barrier});
  return call.end();
}
