#include "capture/inject/submission.hpp"

#include <algorithm>

#include "capture/record/buffer_names.hpp"

namespace ptxstep {
namespace {

std::vector<Buffer> as_buffers(const std::vector<Allocation>& allocations) {
  BufferNames names;
  std::vector<Buffer> buffers;
  buffers.reserve(allocations.size());
  for (const Allocation& allocation : allocations) {
    buffers.push_back({.name = names.next(allocation.symbol),
                       .address = allocation.address,
                       .kind = allocation.kind,
                       .contents = Blob(allocation.size),
                       .symbol = allocation.symbol});
  }
  return buffers;
}

/// The launch over that memory, leaving out other modules' variables.
Launch launch_over(const PlannedLaunch& planned, const std::vector<Buffer>& memory) {
  Launch launch = planned.to_launch();
  std::ranges::copy_if(memory, std::back_inserter(launch.buffers), [&](const Buffer& buffer) {
    return !buffer.is_variable() ||
           std::ranges::count(planned.code->variables, buffer.address, &Allocation::address) != 0;
  });
  return launch;
}

}  // namespace

bool Submission::is_chosen() const {
  return std::ranges::any_of(launches, &PlannedLaunch::is_chosen);
}

void Submission::choose_memory(ProgramAddresses& addresses, CUdevice device, bool all_memory) {
  std::map<DeviceAddress, DeviceAddress> ends;
  const auto add = [&](const Allocation& allocation) {
    const auto after = ends.lower_bound(allocation.end());
    if (after == ends.begin() || std::prev(after)->second <= allocation.address) {
      ends[allocation.address] = allocation.end();
      memory.push_back(allocation);
    }
  };
  const auto follow = [&](DeviceAddress word, PlannedLaunch& launch) {
    const Allocation* allocation = addresses.find(word, device);
    // It may be an end pointer.
    allocation = allocation ? allocation : addresses.find({word.value - 1}, device);
    if (allocation && allocation->on_another_gpu) {
      launch.gaps.push_back(allocation->as_gap());
    } else if (allocation) {
      add(*allocation);
    }
  };
  for (const PlannedLaunch& launch : launches) {
    std::ranges::for_each(launch.code->variables, add);
  }
  std::size_t searched = 0;
  for (PlannedLaunch& launch : launches) {
    for (const DeviceAddress word : addresses.words_within_stretches(launch.parameter_bytes)) {
      follow(word, launch);
    }
    for (; searched < memory.size(); ++searched) {
      for (const DeviceAddress word : addresses.pointers_stored_in(memory[searched])) {
        follow(word, launch);
      }
    }
  }
  // A program with more than this does not pool, and would pay for the list at every launch.
  constexpr std::size_t most_listed = 2048;
  constexpr std::uint64_t little_memory = 32 * mib;
  if (all_memory || addresses.allocations().size() <= most_listed) {
    program_memory = addresses.all(device);
    if (all_memory || program_memory->paged_size <= little_memory) {
      std::ranges::for_each(program_memory->allocations, add);
    }
  }
}

Suspects Submission::read_from(const Mirror& mirror, SnapshotWriter& writer,
                               const Finding& fault) const {
  Suspects suspects{.fault = fault, .points_to_unsaved_memory = !program_memory};
  const AddressMap known(
      as_buffers(program_memory ? program_memory->allocations : std::vector<Allocation>{}));
  std::vector<Buffer> buffers = as_buffers(memory);
  const AddressMap saved(buffers);
  const auto contents = mirror.read(memory, [&](std::uint64_t index, ByteSpan bytes) {
    bool& found = suspects.points_to_unsaved_memory;
    for (std::size_t at = 0; at + sizeof(DeviceAddress) <= bytes.size() && !found;
         at += sizeof(DeviceAddress)) {
      const DeviceAddress word{load<std::uint64_t>(bytes, at)};
      found = known.resolve(word) && !saved.resolve(word);
    }
    return writer.store_page(index, bytes);
  });
  std::vector<std::string> gaps;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    buffers[i].contents = contents[i].value_or(buffers[i].contents);
    if (!contents[i]) {
      gaps.push_back(
          fmt::format("the contents of {}, for which the GPU had no room", buffers[i].name));
    }
  }
  const std::vector<std::string> frames = call_site->frames();
  for (const PlannedLaunch& planned : launches) {
    Launch launch = launch_over(planned, buffers);
    launch.stack_bytes = stack_bytes;
    std::ranges::copy(gaps, std::back_inserter(launch.gaps));
    suspects.launches.push_back({std::move(launch),
                                 Outcome{.findings = planned.findings},
                                 {planned.sequence, planned.graph_node, frames}});
  }
  return suspects;
}

}  // namespace ptxstep
