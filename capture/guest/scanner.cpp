#include "capture/guest/scanner.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "capture/frameworks/frameworks.hpp"
#include "capture/guest/own_calls.hpp"
#include "capture/scan/growth.hpp"

namespace ptxstep {
namespace {

/// An operator may write a NaN or an infinity that it was given as a constant.
std::uint32_t scan_flags_for(OperatorRecord& record, const Triggers& triggers) {
  return (triggers.nan && !record.constants().has_nan ? ScanHeader::SeeksNan : 0U) |
         (triggers.inf && !record.constants().has_infinity ? ScanHeader::SeeksInfinity : 0U);
}

/// Several times what a stream's queue lets the GPU lag behind the host.
constexpr std::size_t max_recent_runs = 4096;
constexpr std::uint64_t captured_serial_bit = std::uint64_t{1} << 63U;

std::string position_of(const std::optional<HostLine>& line) {
  return line ? fmt::format("{}:{}", line->file, line->line) : "";
}

}  // namespace

void Scanner::prepare(const GpuContext& context) {
  const RelaxedCapture relaxed;
  const ContextScope scope(context.handle);
  auto* made = new ScanContext(context);
  const std::lock_guard lock(mutex_);
  contexts_[&context] = made;
}

bool Scanner::has_kernel(CUfunction function) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(contexts_,
                             [&](const auto& entry) { return entry.second->has_kernel(function); });
}

/// Returns null for memory that a kernel in the context might not be able to read.
ScanContext::Storage* Scanner::storage_at(DeviceAddress start, const GpuContext& context,
                                          ScanContext& scans) const {
  const std::optional<PoolRange> block = process_pools().block_at(start);
  if (ScanContext::Storage* known = block ? scans.find_storage(start, 2 * block->born) : nullptr) {
    return known;
  }
  const std::optional<Allocation> allocation = memory_.find(start);
  if (!allocation || allocation->device != context.device) {
    return nullptr;
  }
  return scans.storage_at(start, block ? 2 * block->born : 2 * allocation->id + 1);
}

/// An extension's kernel says nothing of its tensors, but their storages have been seen before.
void Scanner::add_tensors_in_parameters(OperatorRecord& record, const Submission& launch) {
  const auto context = contexts_.find(launch.context);
  if (context == contexts_.end()) {
    return;
  }
  launch.call.arguments().for_each_word([&](std::size_t parameter, std::uint64_t word) {
    const auto block = process_pools().block_at({word});
    const auto* storage =
        block ? context->second->find_storage(block->address, 2 * block->born) : nullptr;
    if (storage == nullptr || block->size < size_of(storage->type)) {
      return;
    }
    const std::array shape{static_cast<std::int64_t>(block->size / size_of(storage->type))};
    const std::array<std::int64_t, 1> strides{1};
    record.add_result({intern("arg"), static_cast<int>(parameter)},
                      {.identity = storage,
                       .storage = {block->address.value, block->end().value},
                       .address = block->address,
                       .type = storage->type,
                       .shape = shape,
                       .strides = strides},
                      launch.caller.pool_time);
  });
}

/// Notes the types of an unscanned operator's results, and forgets what its outputs held. One that
/// is in place and has not run on the GPU, such as `detach_`, has changed no element. A
/// collective's arguments, whose roles are unstated, may be written later from another thread.
void Scanner::note_storages(const OperatorRecord& record, bool has_run) {
  for (const OperatorRecord::Entry& entry : record.entries()) {
    const bool is_view =
        entry.argument.role == TensorRole::Output && !entry.is_argument &&
        std::ranges::count(record.entries(), entry.storage, &OperatorRecord::Entry::storage) > 1;
    if (entry.argument.role == TensorRole::Input || entry.depth != 0 || is_view) {
      continue;
    }
    for (const auto& [context, scans] : contexts_) {
      if (ScanContext::Storage* storage = storage_at({entry.storage.begin}, *context, *scans)) {
        storage->type = entry.type;
        const bool is_written = has_run || entry.argument.role == TensorRole::Unstated;
        storage->has_status = storage->has_status && !(entry.is_argument && is_written);
      }
    }
  }
}

std::uint32_t Scanner::site_of(const OperatorWork& work) {
  const OperatorPlace& place = work.record->place();
  const SiteKey key{work.name(), place.site, place.module, place.forward};
  if (const auto found = site_numbers_.find(key); found != site_numbers_.end()) {
    return found->second;
  }
  if (sites_.size() == ScanContext::max_sites) {
    return 0;
  }
  OperatorSite site = work.record->describe(process_pools()).site;
  site.name = work.display_name();
  has_grad_scaler_ = has_grad_scaler_ || site.name.starts_with("aten::_amp_");
  // Several stacks may lead to one line, which is one birthplace.
  const auto [known, is_new] = site_numbers_by_line_.try_emplace(
      {site.name, site.module, position_of(site.host), position_of(site.forward)},
      static_cast<std::uint32_t>(sites_.size()));
  if (is_new) {
    sites_.push_back({.site = std::move(site)});
  }
  return site_numbers_[key] = known->second;
}

std::uint64_t Scanner::remember(Run run) {
  if (run.work->is_captured) {
    captured_runs_.push_back(std::move(run));
    return captured_serial_bit | (captured_runs_.size() - 1);
  }
  if (recent_runs_.size() == max_recent_runs) {
    recent_runs_.pop_front();
  }
  recent_runs_.push_back(std::move(run));
  return next_serial_++;
}

std::optional<std::vector<Scanner::Launchable>> Scanner::plan(
    const std::shared_ptr<const OperatorWork>& work) {
  const GpuContext& context = *work->stream->context;
  const std::shared_ptr<OperatorRecord>& record = work->record;
  if (record->is_one_launch() && record->entries().empty()) {
    add_tensors_in_parameters(*record, work->launches.front());
  }
  if (!contexts_.contains(&context) || !work->can_be_followed()) {
    return std::nullopt;
  }
  ScanContext& scans = *contexts_.at(&context);
  std::vector<ScannedTensor> tensors;
  std::vector<ScanContext::Storage*> storages;
  tensors.reserve(record->entries().size());
  storages.reserve(record->entries().size());
  std::optional<Growth> growth = growth_of(*record);
  const std::uint64_t epoch = epoch_;
  for (const OperatorRecord::Entry& entry : record->entries()) {
    if (entry.depth != 0) {
      continue;
    }
    ScanContext::Storage* storage = storage_at({entry.storage.begin}, context, scans);
    if (storage == nullptr) {
      return std::nullopt;
    }
    tensors.push_back({record->view_of(entry), entry.argument.role, entry.argument.list_index,
                       storage->slot, storage->has_status});
    storages.push_back(storage);
    // A status says nothing of the same bits read as another type.
    if (entry.argument.role != TensorRole::Output && can_hold_nan(entry.type) &&
        (storage->type != entry.type || storage->bound_epoch != epoch)) {
      growth.reset();
    }
  }
  std::optional<std::vector<PlannedScan>> planned =
      plan_scans(tensors, work->has_copy ? 0 : scans.arena_size());
  const std::uint32_t site = site_of(*work);
  if (!planned || site == 0) {
    return std::nullopt;
  }
  const std::uint32_t flags = scan_flags_for(*record, watch_.triggers);
  std::vector<Launchable> launchables;
  for (PlannedScan& scan : *planned) {
    const CUdeviceptr scratch = scans.scratch().take(*work, scan_scratch_bytes(scan.outputs));
    if (scratch == 0) {
      return std::nullopt;
    }
    const Growth known_growth = growth && scan.knows_all_inputs ? *growth : Growth();
    const std::uint64_t serial =
        remember({work, std::move(scan.copies), scan.copy_bytes, scan.has_unknown_past});
    launchables.push_back({std::move(scan),
                           {.scratch = scratch,
                            .serial = serial,
                            .site = site,
                            .flags = flags,
                            .growth = known_growth}});
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].role != TensorRole::Input) {
      storages[i]->type = tensors[i].view.type;
      storages[i]->has_status = can_hold_nan(tensors[i].view.type);
      storages[i]->bound_epoch = epoch;
    } else if (!record->is_one_launch() && !record->name()->starts_with("aten::")) {
      // An extension's schema need not say what it writes.
      storages[i]->bound_epoch = 0;
    }
  }
  return launchables;
}

void Scanner::pass_over(OperatorRecord& record) {
  const std::lock_guard lock(mutex_);
  note_storages(record, record.has_unchosen_launch());
  if (record.has_unchosen_launch()) {
    forget_bounds();
  }
}

void Scanner::pass_over_written(const OperatorRecord& record) {
  const std::lock_guard lock(mutex_);
  note_storages(record, true);
}

bool Scanner::follow(const std::shared_ptr<const OperatorWork>& work) {
  std::unique_lock lock(mutex_);
  // A birth's run must be taken before newer ones push it out.
  collect_sightings();
  const std::optional<std::vector<Launchable>> launchables = plan(work);
  if (!launchables) {
    note_storages(*work->record, true);
    forget_bounds();
    return false;
  }
  const ScanContext& scans = *contexts_.at(work->stream->context);
  // Enqueuing blocks while the stream's queue is full.
  lock.unlock();
  const ContextScope scope(work->context());
  return std::ranges::all_of(*launchables, [&](const Launchable& each) {
    return scans.launch(each.scan, each.header, *work);
  });
}

void Scanner::collect_sightings() {
  const std::size_t old_count = sighted_.size();
  for (const auto& [context, scans] : contexts_) {
    const bool has_news = scans->has_news();
    for (std::uint32_t site = 1; has_news && site < sites_.size(); ++site) {
      for (std::size_t number = 0; number < sighting_kinds; ++number) {
        const auto kind = static_cast<Sighting>(number);
        const SightingRecord record = scans->record_of(site, kind);
        if (record.order == 0 || !known_.emplace(context, site, kind).second) {
          continue;
        }
        Sighted& sighted = sighted_.emplace_back(Sighted{context, site, kind, record});
        if ((record.serial & captured_serial_bit) != 0) {
          sighted.run =
              std::make_unique<const Run>(captured_runs_.at(record.serial & ~captured_serial_bit));
        } else if (const std::uint64_t age = next_serial_ - record.serial;
                   age <= recent_runs_.size()) {
          sighted.run = std::make_unique<const Run>(recent_runs_.at(recent_runs_.size() - age));
        }
      }
    }
  }
  std::ranges::sort(std::span(sighted_).subspan(old_count), {},
                    [](const Sighted& each) { return each.record.order; });
}

Birth Scanner::describe(const Sighted& sighted, std::uint64_t id) {
  const SightingRecord& record = sighted.record;
  Birth birth{
      .id = id,
      .is_nan = is_among(sighted.kind, {Sighting::NanBorn, Sighting::NanArrived}),
      .has_arrived = is_among(sighted.kind, {Sighting::NanArrived, Sighting::InfinityArrived}),
      .op = sites_[sighted.site],
      .address = {record.address},
      .read_infinity = record.input_had_infinity != 0,
      .device = sighted.context->device,
      .gpu = sighted.context->info};
  if (birth.read_infinity && record.infinity_site != 0) {
    birth.infinity_source = sites_.at(record.infinity_site);
  }
  if (!sighted.run) {
    return birth;
  }
  const Run& run = *sighted.run;
  birth.op.tensors = run.work->record->describe(process_pools()).tensors;
  birth.has_unknown_past = run.has_unknown_past;
  birth.is_in_graph = run.work->is_captured;
  birth.has_arrived = birth.has_arrived || run.work->launches.empty();
  for (const Submission& launch : run.work->launches) {
    birth.launches.push_back(describer_.describe(launch).front());
  }
  birth.pools = pools_for(birth.launches);
  if (record.copy_end != 0) {
    const ScanContext& scans = *contexts_.at(sighted.context);
    birth.inputs.emplace();
    for (const PlannedCopy& copy : run.copies) {
      birth.inputs->push_back(
          {{copy.bytes.begin},
           copy.bytes.size(),
           (scans.copies_before(record.copy_end, run.copy_bytes) + copy.offset).value});
    }
  }
  return birth;
}

std::vector<Scanner::Report> Scanner::take_births() {
  const std::lock_guard lock(mutex_);
  collect_sightings();
  std::vector<Report> reports;
  for (; taken_ < sighted_.size(); ++taken_) {
    Sighted& sighted = sighted_[taken_];
    reports.push_back({describe(sighted, taken_), sighted.context,
                       sighted.run ? sighted.run->work->record : nullptr, sighted.record.copy_end});
    sighted.run.reset();
  }
  return reports;
}

void Scanner::release(const Report& report) {
  const std::lock_guard lock(mutex_);
  contexts_.at(report.context)->release_arena(report.copy_end);
}

Json Scanner::tally() {
  const std::lock_guard lock(mutex_);
  std::vector<std::uint32_t> counts;
  for (const Sighted& each : std::span(sighted_).first(taken_)) {
    counts.push_back(contexts_.at(each.context)->record_of(each.site, each.kind).count);
  }
  return {{"counts", counts}, {"has_grad_scaler", has_grad_scaler_}};
}

}  // namespace ptxstep
