#pragma once

// What a patch checks and logs in each mode.

#include "patch_access.cuh"

namespace ptxstep::patch {

constexpr int go_on = 0;
constexpr int end_warp = 1;

// An owner word holds a thread's number and these.
constexpr U32 was_written = 1U << 31U;
constexpr U32 has_several_threads = 1U << 30U;
constexpr U32 has_plain_access = 1U << 29U;
constexpr U32 contended = was_written | has_several_threads | has_plain_access;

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

}  // namespace ptxstep::patch
