#include "investigate/step/machine_trace.hpp"

#include "check/machine/logged_event.hpp"
#include "harness/machine/patch_runs.hpp"
#include "investigate/step/tracer.hpp"
#include "ptx/container/cubin.hpp"

namespace ptxstep {
namespace {

static_assert(sizeof(TracedStore) == 24);

/// A word of a log becomes at most one store.
constexpr std::uint64_t max_log_bytes = max_record_bytes / sizeof(TracedStore) * 4;

/// Converts between the addresses of the launch and those of the GPU, whose driver places
/// variables.
class Placement {
 public:
  Placement(const Launch& launch, const ptx::LoggedLaunch& logged) {
    for (const Buffer& buffer : launch.buffers) {
      const std::string name =
          buffer.is_variable() ? ptx::plain_variable_name(buffer.symbol) : buffer.name;
      const auto placed = std::ranges::find(logged.buffers, name, &ptx::LoggedBuffer::name);
      if (buffer.is_variable() && placed != logged.buffers.end()) {
        variables_.push_back({buffer.address.value, placed->declared.address, buffer.size()});
      }
    }
  }

  std::uint64_t in_launch(std::uint64_t address) const {
    for (const auto& [recorded, placed, size] : variables_) {
      if (address - placed < size) {
        return address - placed + recorded;
      }
    }
    return address;
  }

 private:
  std::vector<std::array<std::uint64_t, 3>> variables_;
};

std::vector<TracedStore> stores_in(std::span<const std::uint32_t> log, const Launch& launch,
                                   const ptx::LoggedLaunch& logged) {
  const Placement placement(launch, logged);
  std::vector<TracedStore> stores;
  for (ptx::LoggedEvent event; !log.empty();) {
    log = log.subspan(ptx::read_event(log, logged.grid, logged.block, event));
    const bool is_atomic = patch::value_words_of(event) == 0;
    const std::uint32_t size = std::min(event.a, 32U);
    const std::uint32_t mask = size < 4 ? (1U << 8 * size) - 1 : ~0U;
    for (const unsigned lane : ptx::Lanes(event.lanes)) {
      for (std::uint32_t at = 0; at < size; at += 4) {
        stores.push_back(
            {placement.in_launch(event.addresses[lane] + at),
             is_atomic ? 0 : event.values[at / 4][lane] & mask, logged.code.pc_at(event.pc),
             event.block, static_cast<std::uint16_t>(event.warp * ptx::warp_size + lane),
             static_cast<std::uint8_t>(std::min(size, 4U)), static_cast<std::uint8_t>(is_atomic)});
      }
    }
  }
  return stores;
}

MachineTrace trace_with(PatchRuns& runs, const Launch& launch, std::vector<std::uint32_t> blocks,
                        const std::vector<DeviceAddress>& addresses) {
  if (const auto log = runs.log_stores({}, max_log_bytes)) {
    return {stores_in(*log, launch, runs.logged_launch()), {0, launch.shape.grid.volume()}};
  }
  for (const DeviceAddress address : addresses) {
    for (const patch::Site& site : runs.find_accesses(address.value)) {
      if (site.offence == patch::Offence::Watched && site.direction != patch::Direction::Load) {
        blocks.push_back(site.block);
      }
    }
  }
  if (blocks.empty()) {
    blocks.push_back(0);
  }
  const auto log = runs.log_stores(blocks, max_log_bytes);
  if (!log) {
    throw TraceError("even a few of its blocks make more stores than a trace holds");
  }
  MachineTrace trace{stores_in(*log, launch, runs.logged_launch())};
  for (const std::uint64_t block : blocks) {
    trace.blocks = trace.blocks | RangeSet(block, block + 1);
  }
  return trace;
}

/// The first byte that differs in each of a few buffers.
std::vector<DeviceAddress> first_differences(const Side& side, const Outcome& reference) {
  constexpr std::size_t max_buffers = 4;
  std::vector<DeviceAddress> addresses;
  for (std::size_t i = 0; i < side.launch.buffers.size() && addresses.size() < max_buffers; ++i) {
    const Blob& here = side.outcome.contents_after(side.launch, i);
    const Blob& there = reference.contents_after(side.launch, i);
    const auto pages =
        here.size() == there.size() ? differing_pages(here, there) : std::vector<std::uint64_t>();
    if (!pages.empty()) {
      const Bytes page = here.read_page(pages.front());
      const Bytes other = there.read_page(pages.front());
      const auto within = std::ranges::mismatch(page, other).in1 - page.begin();
      addresses.push_back(side.launch.buffers[i].address +
                          (pages.front() * page_size + static_cast<std::uint64_t>(within)));
    }
  }
  return addresses;
}

}  // namespace

MachineTrace trace_stores(const Side& side, std::vector<std::uint32_t> blocks,
                          const std::vector<DeviceAddress>& addresses) {
  MachineTrace trace;
  try {
    side.device->with_patches(side.launch, std::nullopt, [&](PatchedKernel& patched) {
      PatchRuns runs(side.launch, patched);
      trace = trace_with(runs, side.launch, std::move(blocks), addresses);
    });
  } catch (const Error& error) {
    throw TraceError("the stores of {} cannot be traced: {}", side.label, error.what());
  }
  return trace;
}

StoredTrace trace_of_machine_code(const Side& side, const std::vector<Dim3>& blocks,
                                  const std::optional<Outcome>& reference) {
  if (side.outcome.fault) {
    throw TraceError("machine code that faults leaves none");
  }
  std::vector<std::uint32_t> numbers{0};
  for (const Dim3& block : blocks) {
    numbers.push_back(static_cast<std::uint32_t>(block_number(block, side.launch.shape.grid)));
  }
  const MachineTrace trace =
      trace_stores(side, numbers,
                   reference && !reference->fault ? first_differences(side, *reference)
                                                  : std::vector<DeviceAddress>());
  return {.stores = Blob::from_bytes(std::as_bytes(std::span(trace.stores))),
          .blocks_with_stores = trace.blocks.ranges(),
          .is_repeatable = side.is_repeatable};
}

MachineTrace read_machine_trace(const StoredTrace& stored, const Launch& launch) {
  const Blob& blob = stored.stores.value();
  MachineTrace trace{std::vector<TracedStore>(blob.size() / sizeof(TracedStore)),
                     RangeSet(stored.blocks_with_stores)};
  blob.read(0, std::as_writable_bytes(std::span(trace.stores)));
  for (const TracedStore& store : trace.stores) {
    if (store.size == 0 || store.size > 4 || store.block >= launch.shape.grid.volume() ||
        store.thread >= launch.shape.block.volume()) {
      throw InputError("a stored trace is damaged: it has a store that its launch cannot make");
    }
  }
  return trace;
}

}  // namespace ptxstep
