#include "capture/inject/submission.hpp"

#include <algorithm>
#include <set>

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

std::vector<Allocation> variables_and_allocations(const Submission& submission) {
  std::vector<Allocation> parts;
  std::set<DeviceAddress> seen;
  for (const PlannedLaunch& launch : submission.launches) {
    std::ranges::copy_if(
        launch.code->variables, std::back_inserter(parts),
        [&](const Allocation& variable) { return seen.insert(variable.address).second; });
  }
  std::ranges::copy_if(submission.memory, std::back_inserter(parts), [](const Allocation& range) {
    return range.kind != MemoryKind::DeviceVariable;
  });
  return parts;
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
  for (const PlannedLaunch& launch : launches) {
    for (const Allocation& span : launch.code->variable_spans) {
      // Those of two modules may overlap.
      if (std::ranges::count(memory, span) == 0) {
        memory.push_back(span);
      }
    }
  }

  const std::size_t spans = memory.size();
  std::map<DeviceAddress, DeviceAddress> ends;
  const auto add = [&](const Allocation& allocation) {
    const auto after = ends.lower_bound(allocation.end());
    const auto overlaps = [&](const Allocation& span) {
      return span.address < allocation.end() && allocation.address < span.end();
    };
    if ((after == ends.begin() || std::prev(after)->second <= allocation.address) &&
        std::ranges::none_of(std::span(memory).first(spans), overlaps)) {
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
  std::vector<Buffer> buffers = as_buffers(variables_and_allocations(*this));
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
  for (Buffer& buffer : buffers) {
    const auto holder = std::ranges::find_if(memory, [&](const Allocation& range) {
      return fits_within(buffer.address - range.address, buffer.size(), range.size);
    });
    if (const auto& held = contents.at(static_cast<std::size_t>(holder - memory.begin()))) {
      buffer.contents = held->slice(buffer.address - holder->address, buffer.size());
    } else {
      gaps.push_back(fmt::format("the contents of {}, for which the GPU had no room", buffer.name));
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
