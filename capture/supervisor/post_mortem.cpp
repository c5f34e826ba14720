#include "capture/supervisor/post_mortem.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "capture/frameworks/common/collectives.hpp"
#include "capture/supervisor/ignore_filter.hpp"
#include "harness/gpu/gpu_device.hpp"
#include "harness/launch/index_assert.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

constexpr std::size_t max_suspects_written = 16;

/// Creates a pack of unlinked files on the snapshot's disk, so that nothing can be left behind.
std::shared_ptr<ChunkPack> make_staging_pack(const fs::path& snapshot) {
  fs::create_directories(snapshot.parent_path());
  std::string folder = snapshot.parent_path() / ".ptxstep-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) {
    throw SystemError("{}: cannot create it: {}", folder, last_system_error());
  }
  auto pack = ChunkPack::create(folder);
  fs::remove_all(folder);
  return pack;
}

bool may_be_written_elsewhere(const Allocation& allocation, int device) {
  return allocation.is_shared ||
         (allocation.device != device && allocation.device != Allocation::on_host);
}

bool can_run(const LaunchDescription& launch) {
  // A collective cannot be rerun, since its peers would never answer.
  return launch.has_code && !is_collective(launch.kernel);
}

bool is_all_late(const Candidate& candidate) {
  const auto& buffers = candidate.launch.buffers;
  return candidate.late.size() + std::ranges::count(buffers, Bounds::Margin, &Buffer::bounds) ==
         buffers.size();
}

std::string describe_memory(const Candidate& candidate) {
  if (candidate.late.empty()) {
    return candidate.follows_replayed_launches
               ? "its memory is as before the launch: ptxstep copied it a few launches earlier, "
                 "and ran those launches again"
               : "its memory is as before the launch";
  }
  return fmt::format("{} read after the fault, and may hold what the launch had written by then{}",
                     is_all_late(candidate) ? "its memory was"
                                            : join_at_most(candidate.late, ", ", 6) +
                                                  (candidate.late.size() == 1 ? " was" : " were"),
                     is_all_late(candidate) ? "" : "; the rest is as before it");
}

MemoryTime memory_time_of(const Candidate& candidate) {
  if (candidate.late.empty()) {
    return MemoryTime::BeforeLaunch;
  }
  return is_all_late(candidate) ? MemoryTime::AfterFault : MemoryTime::Mixed;
}

}  // namespace

PostMortem::PostMortem(const Json& message, const CaptureSettings& settings,
                       const GuestProcess& process, CodeStore& code, SnapshotSet& snapshots)
    : settings_(settings),
      process_(process),
      code_(code),
      snapshots_(snapshots),
      finding_(message.at("finding").get<Finding>()),
      batches_(message.at("batches").get<std::vector<Batch>>()),
      allocations_(message.at("allocations").get<std::vector<Allocation>>()),
      arenas_(message.at("arenas").get<std::vector<Allocation>>()) {
  std::erase_if(batches_, [](const Batch& batch) { return batch.launches.empty(); });
  std::ranges::sort(batches_, {},
                    [](const Batch& batch) { return batch.launches.front().provenance.sequence; });
  for (const Batch& batch : batches_) {
    snapshots.add_device(batch.device, batch.gpu);
  }
}

std::string PostMortem::describe_launches() const {
  std::vector<std::string> parts;
  for (const Batch& batch : batches_) {
    const LaunchDescription& first = batch.launches.front();
    std::string text =
        fmt::format("{} {}",
                    batch.launches.size() == 1
                        ? "a launch of"
                        : fmt::format("{} launches that begin with", batch.launches.size()),
                    display_name(first.kernel));
    if (!first.provenance.call_site.empty()) {
      text += fmt::format(" (from {})", join_at_most(first.provenance.call_site, ", ", 3));
    }
    parts.push_back(std::move(text));
  }
  return parts.empty() ? "work that was not recorded" : join_at_most(parts, " and ", 4);
}

std::string PostMortem::reason_to_wait() const {
  for (const Batch& batch : batches_) {
    if (std::ranges::any_of(batch.launches, is_collective, &LaunchDescription::kernel)) {
      return "a collective may be waiting for another rank";
    }
    if (batch.may_wait) {
      return "a node of the graph may be waiting for the host or another stream";
    }
  }
  if (std::ranges::any_of(batches_,
                          [&](const Batch& batch) { return points_to_shared_memory(batch); })) {
    return shared_memory_reason;
  }
  const IgnoreFilter ignored(settings_.ignore_patterns);
  const auto is_watched = [&](const LaunchDescription& launch) {
    return launch.is_chosen && !ignored.matches_kernel(launch.kernel) &&
           !(launch.op && ignored.matches(launch.op->site));
  };
  const auto has_chosen = [&](const Batch& batch) {
    return std::ranges::any_of(batch.launches, is_watched);
  };
  return std::ranges::any_of(batches_, has_chosen) ? "" : "it is not among the chosen launches";
}

bool PostMortem::points_to_shared_memory(const Batch& batch) const {
  const AllocationTable table = table_for(batch);
  for (const LaunchDescription& launch : batch.launches) {
    for (const DeviceAddress word : table.possible_pointers(launch.parameter_bytes)) {
      if (const auto target = table.find(word, batch.device);
          target && may_be_written_elsewhere(*target, batch.device)) {
        return true;
      }
    }
  }
  return false;
}

bool PostMortem::has_any_shared_memory() const {
  return std::ranges::any_of(batches_, [&](const Batch& batch) {
    return std::ranges::any_of(allocations_, [&](const Allocation& each) {
      return may_be_written_elsewhere(each, batch.device);
    });
  });
}

AllocationTable PostMortem::table_for(const Batch& batch) const {
  // The host may have run far ahead of the GPU, so keep only the allocations of the batch's time.
  const std::uint64_t sequence = batch.launches.front().provenance.sequence.value_or(0);
  std::vector<Allocation> alive;
  std::ranges::copy_if(allocations_, std::back_inserter(alive), [&](const Allocation& each) {
    return each.first_launch <= sequence && sequence < each.end_launch;
  });
  // A graph reuses addresses for allocations whose lifetimes do not overlap.
  std::vector<AddressRange> scratch;
  scratch.reserve(batch.scratch.size());
  for (const Allocation& each : batch.scratch) {
    scratch.push_back({each.address.value, each.end().value});
  }
  for (const AddressRange& range : aligned_cover(scratch, 1)) {
    alive.push_back({.address = {range.begin},
                     .size = range.size(),
                     .source = MemorySource::GraphScratch,
                     .device = batch.device});
  }
  AllocationTable table;
  table.apply(alive);
  return table;
}

PageStore PostMortem::page_store() {
  const Batch& first = batches_.front();
  is_written_early_ = finding_.kind != FindingKind::Hang && batches_.size() == 1 &&
                      first.launches.size() == 1 && can_run(first.launches.front());
  if (is_written_early_) {
    return [&writer = snapshots_.writer(first.device)](std::uint64_t index, ByteSpan bytes) {
      return writer.store_page(index, bytes);
    };
  }
  // Stage the pages elsewhere, since the snapshot will have only what the culprit reaches.
  const std::shared_ptr<ChunkPack> pack = make_staging_pack(settings_.snapshot);
  pack->set_budget(settings_.budget);
  return [pack](std::uint64_t index, ByteSpan bytes) {
    Blob::Page page{.index = index};
    if (!is_all_zero(bytes)) {
      page = {index, digest_of(bytes), pack};
      pack->add(page.id, bytes);
    }
    return page;
  };
}

bool PostMortem::save_batch(const Batch& batch, PostMortemReader& reader, const PageStore& store) {
  AllocationTable table = table_for(batch);
  const auto arena = std::ranges::find(arenas_, batch.arena, &Allocation::id);
  PostMortemMemory at_start(reader, table, batch.backup,
                            arena == arenas_.end() ? Allocation{} : *arena);
  PostMortemMemory now(reader, table, {}, {});
  MemoryTracker tracker(table, batch.device, names_, store, settings_.all_memory);
  for (const LaunchDescription& description : batch.launches) {
    for (const DeviceAddress word : table.possible_pointers(description.parameter_bytes)) {
      if (const auto target = table.find(word, batch.device); target && target->id != 0) {
        reader.open(*target);
      }
    }
  }

  bool is_shared = false;
  SavedBatch& saved =
      saved_.emplace_back(SavedBatch{.device = batch.device,
                                     .is_replayable = batch.is_replayable,
                                     .is_followed_by_transfer = batch.is_followed_by_transfer});
  for (const LaunchDescription& description : batch.launches) {
    RecordedLaunch& recorded = saved.launches.emplace_back(RecordedLaunch{
        .launch = {.kernel = description.kernel}, .provenance = description.provenance});
    if (recorded.provenance.log.empty()) {
      recorded.provenance.log = batch.launches.front().provenance.log;
    }
    try {
      recorded.launch = can_run(description) ? code_.launch_of(description) : recorded.launch;
    } catch (const UnsupportedError& error) {
      snapshots_.note_omission(fmt::format("a launch of {} was not saved: {}",
                                           display_name(description.kernel), error.what()));
    }
    if (recorded.launch.code) {
      at_start.add_known_variables(code_.initial_variables_of(description));
      is_shared |= tracker.add_reachable(at_start, code_.variables_of(description),
                                         {batch.pools, description}, recorded.launch);
    }
    // Memory that could not be read may have pointed to shared memory.
    is_shared |=
        (!recorded.launch.code || !recorded.launch.gaps.empty()) && has_any_shared_memory();
    for (const Buffer& buffer : recorded.launch.buffers) {
      const std::optional<Allocation> allocation = table.find(buffer.address, batch.device);
      if (allocation && allocation->source == MemorySource::GraphScratch) {
        saved.scratch.insert(buffer.address);
      } else if (!at_start.is_known_from_before(buffer.address, buffer.size())) {
        saved.read_after_fault.insert(buffer.address);
      } else if (batch.launches.size() > 1 && !buffer.is_variable() &&
                 !saved.after_fault.contains(range_of(buffer))) {
        Allocation range = allocation.value();
        range.address = buffer.address;
        range.size = buffer.size();
        saved.after_fault[range_of(buffer)] = now.read_whole(range).value_or(buffer.contents);
      }
    }
  }
  return is_shared;
}

void PostMortem::forget_saved() {
  saved_.clear();
  for (const Batch& batch : batches_) {
    SavedBatch& saved = saved_.emplace_back();
    for (const LaunchDescription& each : batch.launches) {
      saved.launches.push_back({.launch = {.kernel = each.kernel}, .provenance = each.provenance});
    }
  }
}

bool PostMortem::save(GuestChannel& guest) {
  const bool has_code = std::ranges::any_of(
      batches_, [](const Batch& batch) { return std::ranges::any_of(batch.launches, can_run); });
  if (!has_code) {
    forget_saved();
    return has_any_shared_memory();
  }
  const PageStore store = page_store();
  std::map<int, PostMortemReader> readers;
  bool is_shared = false;
  for (const Batch& batch : batches_) {
    PostMortemReader& reader =
        readers.try_emplace(batch.device, guest, batch.device, process_.environment).first->second;
    is_shared |= save_batch(batch, reader, store);
  }
  const RecordedLaunch& first = saved_.front().launches.front();
  is_written_early_ = is_written_early_ && first.launch.code != nullptr;
  if (is_written_early_) {
    snapshots_.writer(batches_.front().device).add_launch(first.launch, first.provenance);
  }
  return is_shared;
}

Culprit PostMortem::confirm() const {
  const DeviceOptions options{.timeout_seconds =
                                  finding_.kind == FindingKind::Hang
                                      ? std::optional(settings_.watch.timeout_seconds)
                                      : std::nullopt};
  return find_culprit(saved_, finding_, [&](const SavedBatch& batch) {
    return open_gpu(batch.device, options, {process_.environment, ranges_of(batch.launches)});
  });
}

Culprit PostMortem::without_confirming(const std::string& reason) const {
  return untried_culprit(saved_, "nothing could be run again: " + reason);
}

void PostMortem::write(const Candidate& candidate, Finding fault) {
  SnapshotWriter& writer = snapshots_.writer(batches_[candidate.batch].device);
  explain_index_assert(candidate.launch, fault);
  if (!is_written_early_) {
    writer.add_launch(candidate.launch,
                      saved_[candidate.batch].launches[candidate.place].provenance);
  }
  writer.add_outcome(candidate.launch,
                     {.fault = std::move(fault), .notes = {describe_memory(candidate)}});
}

Failure PostMortem::failure_for(const Culprit& culprit) const {
  Failure failure{finding_};
  for (const Candidate& candidate : culprit.candidates) {
    const LaunchDescription& description = batches_[candidate.batch].launches[candidate.place];
    if (const std::optional<std::uint64_t> choice = description.choice) {
      failure.launches = {std::min(*choice, failure.launches ? failure.launches->first : *choice),
                          std::max(*choice, failure.launches ? failure.launches->last : *choice)};
    }
    if (!culprit.is_blamed || !candidate.launch.code) {
      failure.suspects.push_back({description.kernel, description.provenance.sequence.value_or(0),
                                  description.provenance.call_site, candidate.fault.has_value()});
    }
  }
  failure.needs_second_run = !culprit.doubt.empty();
  return failure;
}

Failure PostMortem::give_up() {
  forget_saved();
  return failure_for(untried_culprit(saved_, {}));
}

Failure PostMortem::conclude(const Culprit& culprit) {
  Failure failure = failure_for(culprit);
  std::vector<const Candidate*> with_code;
  for (const Candidate& candidate : culprit.candidates) {
    if (candidate.launch.code && with_code.size() < max_suspects_written) {
      with_code.push_back(&candidate);
    }
  }
  if (with_code.empty()) {
    snapshots_.note_omission(fmt::format(
        "{} {}, and recording ended there: {}", describe_launches(),
        batches_.empty() ? "faulted" : "went wrong and could not be recorded", finding_.message));
    return failure;
  }
  if (!culprit.doubt.empty()) {
    snapshots_.note_omission(
        fmt::format("the GPU went wrong during {}, but {}", describe_launches(), culprit.doubt));
  }
  for (const Candidate* candidate : with_code) {
    Finding fault = candidate->fault.value_or(finding_);
    if (!culprit.is_blamed) {
      fault.message = "one of the launches in flight, and perhaps not this one: " + fault.message;
    }
    write(*candidate, std::move(fault));
  }
  const Candidate& first = *with_code.front();
  failure.snapshot = snapshots_.writer(batches_[first.batch].device).folder();
  failure.memory = memory_time_of(first);
  failure.memory_note = describe_memory(first);
  if (failure.memory != MemoryTime::BeforeLaunch) {
    snapshots_.add_remark(failure.memory_note);
  }
  return failure;
}

}  // namespace ptxstep
