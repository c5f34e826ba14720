#include "harness/machine/patch_runs.hpp"

#include <bit>
#include <unordered_set>

#include "harness/launch/tensor_bounds.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t log_bytes = 512 * mib;
constexpr std::uint64_t max_owner_bytes = 4 * gib;
constexpr std::uint64_t max_marks = 8 * mib;
constexpr std::uint64_t min_marked_bytes = 16;

void require_no_fault(const Outcome& patched) {
  if (patched.fault) {
    throw UnsupportedError(
        "it finishes in a plain run, but not when its machine code is instrumented: {}",
        patched.fault->message);
  }
}

}  // namespace

/// Lays out an arena.
class PatchRuns::Plan {
 public:
  patch::State state{};
  std::vector<patch::Range> ranges;
  std::vector<patch::Block> blocks;  ///< Empty if they all start as zeros.
  std::vector<int> traps;
  bool is_kept = false;

  std::uint64_t reserve(std::uint64_t bytes) {
    return std::exchange(size_, align_up(size_ + bytes, 256));
  }
  void reserve_log(std::uint64_t bytes = log_bytes) {
    state.log_at = reserve(bytes);
    state.log_capacity = bytes / sizeof(std::uint32_t);
  }

  PatchArena arena() const {
    PatchArena arena{to_bytes(std::as_bytes(std::span(&state, 1))), size_, is_kept};
    const auto put = [&](std::uint64_t offset, ByteSpan bytes) {
      arena.start.resize(bytes.empty() ? arena.start.size() : offset);
      arena.start.insert(arena.start.end(), bytes.begin(), bytes.end());
    };
    put(state.ranges_at, std::as_bytes(std::span(ranges)));
    put(state.blocks_at, std::as_bytes(std::span(blocks)));
    put(state.traps_at, std::as_bytes(std::span(traps)));
    return arena;
  }

 private:
  std::uint64_t size_ = align_up(sizeof(patch::State), 256);
};

PatchRuns::Plan PatchRuns::start_plan(std::uint32_t modes,
                                      std::span<const std::uint32_t> chosen_blocks,
                                      patch::PatchSet set) {
  const LoadedKernel kernel = patched_.load(launch_, set);
  const std::uint64_t reserved = code_.architecture() >= 90 ? kib : 0;
  const std::uint64_t shared_bytes =
      shared_bytes_of_block(kernel.static_shared_bytes, launch_.shape.shared_bytes);
  ptx::LoggedLaunch& logged = logged_.emplace(ptx::LoggedLaunch{
      loaded_.emplace(code_, kernel.starts),
      launch_.shape.grid,
      launch_.shape.block,
      launch_.shape.cluster.value_or(Dim3()).volume() > 1 || code_.has_cluster_barrier(),
      {reserved, reserved + shared_bytes}});
  for (const Buffer& buffer : launch_.buffers) {
    if (!buffer.is_variable() && !is_margin(buffer) && buffer.size() != 0) {
      logged.buffers.push_back(
          {buffer.name,
           buffer.size(),
           {.address = buffer.address.value,
            .element_size = static_cast<std::uint32_t>(buffer.type ? size_of(*buffer.type) : 0),
            .bounds = bounds_for_checkers(launch_, buffer)}});
    }
  }
  for (const auto& [symbol, range] : kernel.variables) {
    logged.buffers.push_back({ptx::plain_variable_name(symbol), range.size(), {range.begin}});
  }
  std::ranges::sort(logged.buffers, {}, [](const auto& each) { return each.declared.address; });
  knows_all_memory_ = !kernel.has_hidden_variables && !code_.calls_malloc();

  Plan plan;
  for (const ptx::LoggedBuffer& buffer : logged.buffers) {
    plan.ranges.push_back({buffer.declared.address, buffer.declared.address + buffer.size});
  }
  plan.state.modes = modes;
  plan.state.range_count = static_cast<std::uint32_t>(plan.ranges.size());
  // The patches look one range past the last.
  plan.state.ranges_at = plan.reserve((plan.ranges.size() + 1) * sizeof(patch::Range));
  plan.state.shared_end = static_cast<std::uint32_t>(logged.shared.end);
  plan.state.stack_bytes = kernel.stack_bytes;
  if ((modes & (patch::HashBlocks | patch::FillShared)) != 0 || !chosen_blocks.empty()) {
    plan.state.blocks_at = plan.reserve(launch_.shape.grid.volume() * sizeof(patch::Block));
  }
  for (const std::uint32_t block : chosen_blocks) {
    plan.blocks.resize(std::max<std::size_t>(plan.blocks.size(), block + std::size_t{1}));
    plan.blocks[block].is_chosen = 1;
  }
  return plan;
}

void PatchRuns::run_to_the_end(const Plan& plan) {
  require_no_fault(patched_.run(launch_, plan.arena()).outcome);
}

template <typename T>
std::vector<T> PatchRuns::read_array(std::uint64_t offset, std::size_t count) {
  std::vector<T> items(count);
  patched_.read(offset, std::as_writable_bytes(std::span(items)));
  return items;
}

std::vector<patch::Site> PatchRuns::find_offences(FindingKind fault) {
  Plan plan = start_plan(patch::CheckBounds);
  // An access outside the ranges may otherwise be a good one, and only the GPU can tell.
  if (knows_all_memory_) {
    plan.state.modes |= patch::StopBadAccesses;
  } else if (fault == FindingKind::Trap) {
    plan.state.modes = patch::StopBadAccesses;
  }
  if (fault == FindingKind::Trap) {
    for (const std::uint32_t pc : code_.traps()) {
      plan.traps.push_back(loaded_->distance_of(pc));
    }
    plan.state.trap_count = static_cast<std::uint32_t>(plan.traps.size());
    plan.state.traps_at = plan.reserve(plan.traps.size() * sizeof(int));
    plan.state.counts_at = plan.reserve(launch_.shape.grid.volume() * patch::barriers_of_a_block *
                                        sizeof(std::uint32_t));
  }
  return patched_.run(launch_, plan.arena()).sites;
}

std::pair<PatchRuns::Plan, PatchedOutcome> PatchRuns::check_bounds(std::uint64_t watched) {
  double screening_milliseconds = 0;
  if (watched == 0) {
    Plan plan = start_plan(patch::CheckBounds, {}, patch::PatchSet::Accesses);
    PatchedOutcome ran = patched_.run(launch_, plan.arena());
    if (!ran.outcome.fault && read_array<patch::State>(0, 1).front().has_doubts == 0) {
      return {std::move(plan), std::move(ran)};
    }
    screening_milliseconds = ran.outcome.milliseconds.value_or(0);
  }
  Plan plan = start_plan(patch::CheckBounds);
  plan.state.watched = watched;
  PatchedOutcome ran = patched_.run(launch_, plan.arena());
  ran.outcome.milliseconds = ran.outcome.milliseconds.value_or(0) + screening_milliseconds;
  return {std::move(plan), std::move(ran)};
}

std::vector<patch::Site> PatchRuns::find_accesses(std::uint64_t watched) {
  return check_bounds(watched).second.sites;
}

PatchRuns::Footprint PatchRuns::measure_footprint(std::span<const std::uint32_t> blocks) {
  Plan plan = start_plan(patch::MarkFootprint, blocks);
  std::uint64_t total = 0;
  for (const patch::Range& range : plan.ranges) {
    total += range.end - range.begin;
  }
  const std::uint64_t cell = std::bit_ceil(std::max(min_marked_bytes, total / max_marks));
  for (patch::Range& range : plan.ranges) {
    range.cell_shift = static_cast<std::uint32_t>(std::countr_zero(cell));
    range.first_mark = plan.state.mark_count;
    plan.state.mark_count +=
        static_cast<std::uint32_t>(1 + divide_up(range.end - range.begin, cell));
  }
  plan.state.marks_at = plan.reserve(plan.state.mark_count);
  Bytes marks = patched_.run(launch_, plan.arena()).marks;
  marks.resize(plan.state.mark_count);

  std::vector<ByteRange> read;
  std::vector<ByteRange> written;
  for (const patch::Range& range : plan.ranges) {
    const std::byte* mark = &marks[range.first_mark];
    if (*mark++ != std::byte{0}) {
      written.push_back({range.begin, range.end});
    }
    for (std::uint64_t at = range.begin; at < range.end; at += cell) {
      if (*mark++ != std::byte{0}) {
        read.push_back({at, std::min<std::uint64_t>(at + cell, range.end)});
      }
    }
  }
  return {RangeSet(std::move(read)), RangeSet(std::move(written))};
}

PatchRuns::Survey PatchRuns::survey(std::uint64_t watched) {
  auto [plan, ran] = check_bounds(watched);
  require_no_fault(ran.outcome);
  const patch::State state = read_array<patch::State>(0, 1).front();
  Survey survey{.sites = std::move(ran.sites),
                .has_remote_accesses = state.has_remote_accesses != 0,
                .milliseconds = ran.outcome.milliseconds.value_or(0)};
  for (const patch::SiteSlot& slot : state.slots) {
    if (const auto site = std::ranges::find(survey.sites, slot.order, &patch::Site::order);
        site != survey.sites.end()) {
      site->count = slot.count;
    }
  }
  const auto ranges = read_array<patch::Range>(plan.state.ranges_at, plan.ranges.size());
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    survey.uses[logged_launch().buffers[i].name] |= ranges[i].uses;
  }
  return survey;
}

std::vector<std::uint32_t> PatchRuns::find_distinct_blocks() {
  Plan plan = start_plan(patch::HashBlocks);
  plan.state.hashes_at = plan.reserve(sizeof(std::uint64_t) * patch::max_multiprocessors *
                                      patch::warps_of_a_multiprocessor * 32);
  run_to_the_end(plan);
  const auto blocks = read_array<patch::Block>(plan.state.blocks_at, launch_.shape.grid.volume());
  // A block whose hash is 0 has no shared access and no barrier.
  std::unordered_set<std::uint64_t> hashes{0};
  std::vector<std::uint32_t> distinct;
  for (std::uint32_t number = 0; number < blocks.size(); ++number) {
    if (hashes.insert(blocks[number].hash).second) {
      distinct.push_back(number);
    }
  }
  return distinct;
}

std::optional<PatchRuns::Log> PatchRuns::read_log() {
  const patch::State state = read_array<patch::State>(0, 1).front();
  return state.log_used <= state.log_capacity
             ? std::optional(read_array<std::uint32_t>(state.log_at, state.log_used))
             : std::nullopt;
}

std::optional<PatchRuns::Log> PatchRuns::log_blocks(std::span<const std::uint32_t> blocks) {
  Plan plan = start_plan(patch::LogBlocks, blocks);
  plan.reserve_log();
  run_to_the_end(plan);
  return read_log();
}

std::optional<PatchRuns::Log> PatchRuns::log_stores(std::span<const std::uint32_t> blocks,
                                                    std::uint64_t max_bytes) {
  Plan plan = start_plan(patch::LogStores, blocks);
  plan.reserve_log(max_bytes);
  run_to_the_end(plan);
  return read_log();
}

std::optional<PatchRuns::Log> PatchRuns::log_contended_words(const Survey& survey) {
  const auto written = std::ranges::count_if(
      survey.uses, [](const auto& each) { return (each.second & patch::was_stored) != 0; });
  if (written == 0) {
    return Log();
  }
  Plan plan = start_plan(patch::FindOwners);
  const std::uint64_t max_words = std::bit_floor(max_owner_bytes / sizeof(std::uint32_t) / written);
  for (std::size_t i = 0; i < plan.ranges.size(); ++i) {
    patch::Range& range = plan.ranges[i];
    if (const std::uint32_t uses = survey.uses.at(logged_launch().buffers[i].name);
        (uses & patch::was_stored) != 0) {
      range.cell_shift = static_cast<std::uint32_t>(std::countr_zero(uses | 16U));
      const std::uint64_t cells = ((range.end - range.begin) >> range.cell_shift) + 2;
      range.owner_mask = std::min(std::bit_ceil(cells), max_words) - 1;
      range.owners_at = plan.reserve((range.owner_mask + 1) * sizeof(std::uint32_t));
    }
  }
  plan.reserve_log();
  run_to_the_end(plan);
  if (read_array<patch::State>(0, 1).front().has_contended_words == 0) {
    return Log();
  }
  plan.state.modes = patch::LogContended;
  plan.is_kept = true;
  run_to_the_end(plan);
  return read_log();
}

Outcome PatchRuns::run_with_shared_memory(ByteRange part, std::uint8_t byte) {
  Plan plan = start_plan(patch::FillShared);
  plan.state.fill_begin = static_cast<std::uint32_t>(part.begin);
  plan.state.fill_end = static_cast<std::uint32_t>(part.end);
  plan.state.fill_byte = byte;
  return patched_.run(launch_, plan.arena()).outcome;
}

}  // namespace ptxstep
