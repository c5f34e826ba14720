#include "investigate/step/timeline.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "harness/cpu/executor_input.hpp"
#include "investigate/step/places.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep {
namespace {

using ptx::RecordedSpace;

constexpr std::uint64_t indexed_word_size = 4;

/// Whether the two values have the same bytes wherever their locations overlap.
bool agree(const Location& a, std::uint64_t bits_a, const Location& b, std::uint64_t bits_b) {
  const std::uint64_t end = std::min(a.address + a.size, b.address + b.size);
  for (std::uint64_t at = std::max(a.address, b.address); at < end; ++at) {
    if (((bits_a >> (8 * (at - a.address)) ^ bits_b >> (8 * (at - b.address))) & 0xFFU) != 0) {
      return false;
    }
  }
  return true;
}

Dim3 cluster_corner(const Dim3& block, const Dim3& cluster) {
  return {block.x - block.x % cluster.x, block.y - block.y % cluster.y,
          block.z - block.z % cluster.z};
}

}  // namespace

Timeline::Timeline(const Side& side, std::shared_ptr<const ptx::TracedKernel> kernel,
                   std::unique_ptr<Tracer> tracer)
    : side_(side),
      kernel_(std::move(kernel)),
      tracer_(std::move(tracer)),
      evaluator_(*kernel_),
      addresses_(side.launch.buffers),
      cluster_(side.launch.shape.cluster.value_or(
          kernel_->lowered().info.required_cluster.value_or(Dim3{}))) {}

void Timeline::trace_around(std::uint64_t thread) {
  const LaunchShape& shape = side_.launch.shape;
  const Dim3 corner = cluster_corner(position_in(shape.grid, thread / block_size()), cluster_);
  for (std::uint64_t rank = 0; rank < cluster_.volume(); ++rank) {
    const Dim3 within = position_in(cluster_, rank);
    const std::uint64_t first =
        first_thread_of(shape, {corner.x + within.x, corner.y + within.y, corner.z + within.z});
    if (!has(first)) {
      trace({first, block_size()});
    }
  }
  if (side_.outcome.fault || history(thread).is_whole() || !traced_alone_.insert(thread).second) {
    return;
  }
  const ThreadRange block = block_of(thread);
  const std::uint64_t warp = block.first + align_down(thread - block.first, ptx::warp_size);
  trace({warp, std::min<std::uint64_t>(ptx::warp_size, block.end() - warp)});
  if (!history(thread).is_whole()) {
    trace({thread, 1});
  }
}

void Timeline::trace(ThreadRange threads) {
  const int architecture = side_.launch.recorded_architecture;
  const ptx::GpuModel& model =
      ptx::nearest_gpu_model(architecture != 0 ? architecture : ptx::measured_architecture);
  const std::uint32_t multiprocessors = cpu_multiprocessors_for(side_.launch);
  const LaunchShape& shape = side_.launch.shape;
  ptx::ThreadPlace place{
      .grid_size = shape.grid,
      .cluster_size = cluster_,
      .block_size = shape.block,
      .has_cluster = shape.cluster.has_value(),
      .dynamic_shared_bytes = shape.shared_bytes,
      .multiprocessors = multiprocessors != 0 ? multiprocessors : model.multiprocessors,
      .resident_warps = model.resident_warps};
  std::vector<ThreadRecords> records = tracer_->records(threads);
  // A longer history of a thread keeps the indices of the earlier events, so references stay valid.
  std::vector<std::uint64_t> replaced;
  for (std::uint64_t thread = threads.first; thread < threads.end(); ++thread) {
    place.block = position_in(shape.grid, thread / block_size());
    place.thread = static_cast<std::uint32_t>(thread % block_size());
    ptx::History made(*kernel_, std::exchange(records[thread - threads.first], {}), place,
                      evaluator_, arena_);
    if (!has(thread)) {
      histories_.emplace(thread, std::move(made));
      index_stores(thread);
    } else if (made.size() > history(thread).size()) {
      histories_.insert_or_assign(thread, std::move(made));
      replaced.push_back(thread);
    }
  }
  if (!replaced.empty()) {
    writes_->clear();
    for (const auto& [thread, unused] : histories_) {
      index_stores(thread);
    }
  }
  arena_.evict();
}

void Timeline::forget() {
  histories_.clear();
  traced_alone_.clear();
  writes_.reset();
  arena_.release();
  writes_.emplace(&arena_);
}

bool Timeline::is_whole_around(std::uint64_t thread) const {
  const ThreadRange block = block_of(thread);
  return std::all_of(histories_.lower_bound(block.first), histories_.lower_bound(block.end()),
                     [](const auto& entry) { return entry.second.is_whole(); });
}

std::uint64_t Timeline::bits(ValueRef value) const {
  const auto all = results(value.event);
  return value.index < all.size() ? all[value.index].bits : 0;
}

std::optional<EventRef> Timeline::find(std::uint64_t thread, const ptx::Event& like) const {
  const std::uint32_t index =
      has(thread) ? history(thread).find(like.site, like.occurrence) : ptx::no_event;
  return index != ptx::no_event ? std::optional(EventRef{thread, index}) : std::nullopt;
}

Location Timeline::location_of(ValueRef value) const {
  const ptx::Event& access = event(value.event);
  const std::uint32_t size = site(value.event).element_bytes();
  // The upper bits of a shared address select a block of the cluster, and vary by device.
  const std::uint64_t address = access.space == RecordedSpace::Shared
                                    ? ptx::shared_offset_of(access.address)
                                    : access.address;
  return {access.space, value.event.thread, address + std::uint64_t{value.index} * size, size};
}

std::uint64_t Timeline::key_of(const Location& location, std::uint64_t address) const {
  std::uint64_t owner = 0;
  if (location.space == RecordedSpace::Local) {
    owner = 2 * location.thread + 1;
  } else if (location.space == RecordedSpace::Shared) {
    const LaunchShape& shape = side_.launch.shape;
    const Dim3 block = position_in(shape.grid, location.thread / block_size());
    owner = 2 * first_thread_of(shape, cluster_corner(block, cluster_)) + 2;
  }
  return address / indexed_word_size + owner * 0x9E3779B97F4A7C15;
}

void Timeline::index_stores(std::uint64_t thread) {
  const ptx::History& all = history(thread);
  for (std::uint32_t index = 0; index < all.size(); ++index) {
    const ptx::TraceSite& at = all.site(index);
    if ((at.role != ptx::Role::Store && at.role != ptx::Role::Atomic) ||
        !all.event(index).is_executed) {
      continue;
    }
    for (std::uint16_t element = 0; element < at.op->modes.count; ++element) {
      const ValueRef write{{thread, index}, element};
      const Location location = location_of(write);
      for (std::uint64_t offset = 0; offset < location.size; offset += indexed_word_size) {
        (*writes_)[key_of(location, location.address + offset)].push_back(write);
      }
    }
  }
}

/// Returns the writes that cover the location's first byte.
std::vector<ValueRef> Timeline::writes_to(const Location& location,
                                          const std::optional<EventRef>& reader) const {
  std::vector<ValueRef> found;
  const auto listed = writes_->find(key_of(location, location.address));
  if (listed == writes_->end()) {
    return found;
  }
  std::span<const ValueRef> writes = listed->second;
  const bool is_private = location.space == RecordedSpace::Local && reader;
  if (is_private) {
    writes = {writes.begin(), std::ranges::lower_bound(writes, *reader, {}, &ValueRef::event)};
  }
  for (const ValueRef& write : writes | std::views::reverse) {
    const Location written = location_of(write);
    if (written.space == location.space && location.address - written.address < written.size) {
      found.push_back(write);
      if (is_private) {
        break;
      }
    }
  }
  return found;
}

bool Timeline::are_unordered(EventRef a, EventRef b) const {
  return a.thread != b.thread &&
         (a.thread / block_size() != b.thread / block_size() || event(a).epoch == event(b).epoch);
}

bool Timeline::is_before(EventRef write, const std::optional<EventRef>& reader) const {
  if (!reader) {
    return true;
  }
  if (write.thread == reader->thread) {
    return write.index < reader->index;
  }
  return !are_unordered(write, *reader) && event(write).epoch < event(*reader).epoch;
}

std::optional<ValueRef> Timeline::last_before(const std::vector<ValueRef>& writes,
                                              const std::optional<EventRef>& reader) const {
  const auto time_of = [&](const ValueRef& write) {
    return std::tuple(event(write.event).epoch, reader && write.event.thread == reader->thread,
                      write.event.index);
  };
  std::optional<ValueRef> last;
  for (const ValueRef& write : writes) {
    if (is_before(write.event, reader) && (!last || time_of(write) > time_of(*last))) {
      last = write;
    }
  }
  return last;
}

Provenances Timeline::provenance(const Location& location, std::uint64_t found,
                                 const std::optional<EventRef>& reader) {
  const auto holds_it = [&](const ValueRef& write) {
    return agree(location_of(write), bits(write), location, found);
  };
  Provenances from;
  for (Location rest = location; rest.address < location.address + location.size;) {
    const std::vector<ValueRef> writes = writes_to(rest, reader);
    if (std::ranges::any_of(writes, [&](const ValueRef& write) {
          return site(write.event).role == ptx::Role::Atomic;
        })) {
      return {.atomics = writes};
    }
    const std::optional<ValueRef> last = last_before(writes, reader);
    const Location byte{rest.space, rest.thread, rest.address, 1};
    std::optional<ValueRef> seen = last;
    bool is_explained =
        last ? holds_it(*last)
             : agree(byte,
                     bits_before(byte).value_or(~found >> (8 * (byte.address - location.address))),
                     location, found);
    for (const ValueRef& write : writes) {
      if ((reader && are_unordered(write.event, *reader)) ||
          (last && is_before(write.event, reader) && are_unordered(write.event, last->event))) {
        from.conflicting = write;
        seen = !is_explained && holds_it(write) ? write : seen;
        is_explained = is_explained || holds_it(write);
      }
    }
    from.has_unstored_bytes |= !seen;
    from.is_contradicted |= !is_explained && (seen || bits_before(byte));
    rest.address = seen ? location_of(*seen).address + location_of(*seen).size : rest.address + 1;
    if (seen) {
      from.stores.push_back(*seen);
    }
  }
  return from;
}

Provenances Timeline::provenance_of_load(ValueRef load) {
  return provenance(location_of(load), bits(load), load.event);
}

bool Timeline::would_load(ValueRef load, std::uint64_t address, std::uint64_t bits) {
  Location location = location_of(load);
  location.address = address;
  const Provenances from = provenance(location, bits, load.event);
  return !from.stores.empty() && !from.has_unstored_bytes && !from.is_contradicted;
}

Provenances Timeline::provenance_of_output(const Location& location) {
  return provenance(location, bits_after(location).value_or(0), std::nullopt);
}

std::optional<std::uint64_t> Timeline::read(std::map<std::size_t, BlobReader>& readers,
                                            const Location& location, bool after) {
  const auto place =
      location.space == RecordedSpace::Global ? resolve(location.address) : std::nullopt;
  if (!place ||
      !fits_within(place->offset, location.size, side_.launch.buffers[place->buffer].size())) {
    return std::nullopt;
  }
  const Blob& contents = after ? side_.outcome.contents_after(side_.launch, place->buffer)
                               : side_.launch.buffers[place->buffer].contents;
  std::uint64_t value = 0;
  readers.try_emplace(place->buffer, contents)
      .first->second.read(place->offset,
                          std::as_writable_bytes(std::span(&value, 1)).first(location.size));
  return value;
}

std::optional<std::uint64_t> Timeline::bits_before(const Location& location) {
  return read(before_, location, false);
}
std::optional<std::uint64_t> Timeline::bits_after(const Location& location) {
  return read(after_, location, true);
}

}  // namespace ptxstep
