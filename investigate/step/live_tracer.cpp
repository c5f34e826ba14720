#include "investigate/step/live_tracer.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/compile/options.hpp"
#include "harness/open_device.hpp"
#include "investigate/step/places.hpp"
#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/program/address_space.hpp"
#include "replay/launch/partial.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t trace_data_offset = 32 * mib;

/// Returns an address far from every buffer, so that no overrun lands in the trace.
DeviceAddress free_place_for_trace(const Launch& launch) {
  constexpr std::uint64_t room = 256 * gib;
  for (DeviceAddress place{0x3000'0000'0000};; place = place + room) {
    const ByteRange around{place.value - room, place.value + room};
    if (std::ranges::none_of(launch.buffers, [&](const Buffer& buffer) {
          return around.overlaps({buffer.address.value, buffer.address.value + buffer.size()});
        })) {
      return place;
    }
  }
}

/// Returns the memory that a GPU maps for the buffers, in whole pages of 2 MiB. Nearby ranges are
/// merged, because each range adds code to every access.
std::vector<ByteRange> mapped_ranges(const Launch& launch) {
  constexpr std::size_t max_ranges = 16;
  for (std::uint64_t unit = 2 * mib;; unit *= 2) {
    std::vector<ByteRange> pages;
    for (const Buffer& buffer : launch.buffers) {
      if (!buffer.is_variable()) {
        pages.push_back({align_down(buffer.address.value, unit),
                         align_up(buffer.address.value + buffer.size(), unit)});
      }
    }
    std::ranges::sort(pages, {}, &ByteRange::begin);
    std::vector<ByteRange> ranges;
    for (const ByteRange& range : pages) {
      if (ranges.empty() || ranges.back().end < range.begin) {
        ranges.emplace_back();
      }
      ranges.back().cover(range.begin, range.end);
    }
    if (ranges.size() <= max_ranges) {
      return ranges;
    }
  }
}

std::string describe_suspect(const ptx::TraceSite& site, const ptx::Suspect& suspect) {
  const auto space = static_cast<ptx::RecordedSpace>(suspect.space);
  ptx::AccessKind kind =
      site.role == ptx::Role::Load ? ptx::AccessKind::Load : ptx::AccessKind::Store;
  kind = site.role == ptx::Role::Atomic ? ptx::AccessKind::Atomic : kind;
  const std::string place =
      space == ptx::RecordedSpace::Global
          ? to_string(DeviceAddress{suspect.address})
          : fmt::format("{}offset {}", space == ptx::RecordedSpace::Shared ? "shared " : "",
                        suspect.address);
  return fmt::format("{}-byte {} {} is {}", site.access_bytes(), ptx::verb_for(kind), place,
                     suspect.address % site.access_bytes() != 0 ? "misaligned" : "out of bounds");
}

}  // namespace

LiveTracer::LiveTracer(const Side& side, std::shared_ptr<const ptx::TracedKernel> kernel,
                       ptx::Detail detail)
    : side_(side),
      kernel_(std::move(kernel)),
      detail_(detail),
      target_{side.launch.shape.grid, side.launch.shape.block, free_place_for_trace(side.launch),
              !forbids_contraction(*side.launch.code)} {}

std::shared_ptr<const Code> LiveTracer::code_from(const std::string& ptx) const {
  return std::make_shared<const Code>(
      Code{.name = side_.launch.code->name, .ptx = Blob::from_bytes(bytes_of(ptx))});
}

Blob LiveTracer::run(std::shared_ptr<const Code>& code, ptx::TraceControl control,
                     std::uint64_t size, const std::vector<Dim3>& blocks) {
  Launch launch = side_.launch;
  const std::size_t own_buffers = launch.buffers.size();
  control.data = target_.control.value + trace_data_offset;
  launch.buffers.push_back({.name = "(trace control)",
                            .address = target_.control,
                            .contents = Blob::from_bytes(std::as_bytes(std::span(&control, 1)))});
  if (side_.outcome.fault) {
    launch.log = {target_.control, size};
  } else {
    launch.buffers.push_back(
        {.name = "(trace)", .address = {control.data}, .contents = Blob(size)});
  }
  DeviceOptions only_those = side_.options;
  only_those.name = "cpu";
  only_those.blocks = blocks;
  const std::shared_ptr<Device> device = blocks.empty() ? side_.device : open_device(only_those);
  Outcome outcome;
  try {
    std::vector<std::string> notes;
    launch.code = code = device->adapt(code, notes);
    outcome = device->run(launch);
  } catch (const Error& error) {
    throw TraceError("the traced code does not run on {}: {}", side_.label, error.what());
  }
  milliseconds_ = outcome.milliseconds;
  const Blob data = launch.log ? outcome.log : outcome.contents_after(launch, own_buffers + 1);
  outcome.changed.erase(outcome.changed.lower_bound(own_buffers), outcome.changed.end());
  const bool is_faithful = is_same_result(
      outcome, blocks.empty() ? side_.outcome
                              : expected_of_chosen_blocks(side_.launch, side_.outcome, outcome));
  if (!is_faithful &&
      (side_.is_repeatable || outcome.fault.has_value() != side_.outcome.fault.has_value())) {
    throw TracingChangesResult("tracing changes the result on {}", side_.label);
  }
  return data;
}

Blob LiveTracer::hash(const std::string& variable, std::uint64_t first, std::uint64_t count) {
  std::shared_ptr<const Code>& code = hashing_[variable];
  if (!code) {
    code = code_from(ptx::instrument_for_hashes(*kernel_, target_, variable));
  }
  return run(code, {.first = first, .count = count},
             target_.grid.volume() * target_.block.volume() * sizeof(std::uint32_t));
}

Blob LiveTracer::hashes() {
  if (!hashes_) {
    // Hash only the buffers' range. Variables and the heap have different addresses on each device,
    // and nearly always lie outside that range.
    ByteRange buffers{UINT64_MAX, 0};
    for (const Buffer& buffer : side_.launch.buffers) {
      if (!buffer.is_variable()) {
        buffers.cover(buffer.address.value, buffer.address.value + buffer.size());
      }
    }
    hashes_ = hash("", buffers.begin, buffers.size() | ptx::with_hidden_stores);
  }
  return *hashes_;
}

std::optional<Blob> LiveTracer::hashes_within(std::size_t buffer, ByteRange bytes) {
  const Buffer& watched = side_.launch.buffers.at(buffer);
  if (!watched.is_variable()) {
    return hash("", watched.address.value + bytes.begin, bytes.size());
  }
  if (std::ranges::count(kernel_->variables(), watched.symbol, &ptx::LoweredVariable::name) == 0) {
    return std::nullopt;
  }
  return hash(watched.symbol, bytes.begin, bytes.size());
}

/// Returns the threads' blocks if the CPU can run them alone, or an empty list for the whole grid.
std::vector<Dim3> LiveTracer::blocks_to_run(ThreadRange threads) const {
  std::vector<Dim3> blocks;
  if (side_.info.kind == "cpu" && !kernel_->lowered().blocks_communicate() &&
      !side_.outcome.fault) {
    const std::uint64_t size = target_.block.volume();
    for (std::uint64_t block = threads.first / size; block * size < threads.end(); ++block) {
      blocks.push_back(position_in(target_.grid, block));
    }
  }
  return blocks;
}

std::vector<ThreadRecords> LiveTracer::records(ThreadRange threads) {
  if (!recording_) {
    recording_ = code_from(ptx::instrument_for_records(*kernel_, target_, detail_));
  }
  const std::uint64_t row_size = threads.count * sizeof(ptx::Record);
  const std::uint64_t start = ptx::rows_offset(*kernel_);
  const std::uint64_t end =
      start + std::max<std::uint64_t>(max_record_bytes / row_size, 2) * row_size;
  const Blob data = run(recording_, {.first = threads.first, .count = threads.count, .end = end},
                        end + sizeof(ptx::Record), blocks_to_run(threads));
  std::vector<ThreadRecords> records(threads.count);
  // Reserve first: many vectors that grow together would fragment the heap by their own size.
  const std::uint64_t rows = std::min(data.pages().size() * page_size, end) / row_size;
  for (ThreadRecords& each : records) {
    each.reserve(rows);
  }
  std::vector<ptx::Record> row(threads.count);
  BlobReader reader(data);
  for (std::uint64_t number = 0, at = start + row_size; at < end; ++number, at += row_size) {
    reader.read(at, std::as_writable_bytes(std::span(row)));
    bool goes_on = false;
    for (std::size_t i = 0; i < row.size(); ++i) {
      // A fault can lose a record and keep a later one.
      if (row[i].kind != ptx::RecordKind::None && records[i].size() == number) {
        records[i].push_back(row[i]);
        goes_on = true;
      }
    }
    if (!goes_on) {
      break;
    }
  }
  move_variables_back(data, records);
  return records;
}

/// Translates variables' addresses to the recorded ones, since a GPU's driver puts them elsewhere.
void LiveTracer::move_variables_back(const Blob& data, std::vector<ThreadRecords>& threads) const {
  BlobReader reader(data);
  std::map<std::uint64_t, const Buffer*, std::greater<>> moved;
  for (std::size_t i = 0; i < kernel_->variables().size(); ++i) {
    const auto buffer =
        std::ranges::find(side_.launch.buffers, kernel_->variables()[i]->name, &Buffer::symbol);
    if (buffer != side_.launch.buffers.end()) {
      moved[reader.value_at<std::uint64_t>(i * sizeof(std::uint64_t))] = &*buffer;
    }
  }
  for (ThreadRecords& records : threads) {
    for (ptx::Record& record : records) {
      const auto found = moved.lower_bound(record.value);
      if (record.kind == ptx::RecordKind::Address && record.space == ptx::RecordedSpace::Global &&
          found != moved.end() && record.value - found->first < found->second->size()) {
        record.value += found->second->address.value - found->first;
      }
    }
  }
}

std::optional<Finding> LiveTracer::locate_fault() {
  const Launch& launch = side_.launch;
  const std::uint64_t shared_end =
      kernel_->lowered().dynamic_shared_start + launch.shape.shared_bytes;
  auto code =
      code_from(ptx::instrument_for_suspects(*kernel_, target_, mapped_ranges(launch), shared_end));
  std::vector<ptx::Suspect> suspects(ptx::suspect_slots);
  const MutableByteSpan bytes = std::as_writable_bytes(std::span(suspects));
  run(code, {}, bytes.size()).read(0, bytes);
  std::erase_if(suspects, [&](const ptx::Suspect& suspect) {
    return suspect.site == 0 || suspect.site > kernel_->sites().size();
  });
  if (suspects.empty()) {
    return std::nullopt;
  }
  const ptx::Suspect& first = *std::ranges::min_element(
      suspects, {}, [](const ptx::Suspect& suspect) -> std::uint64_t { return suspect.thread; });
  const ptx::TraceSite& site = kernel_->sites()[first.site - 1];
  Finding finding = side_.outcome.fault.value();
  set_place(finding, launch, *kernel_, site.origin, first.thread);
  finding.instruction = site.uses->text;
  if (site.accesses_memory()) {
    finding.message = describe_suspect(site, first);
    if (static_cast<ptx::RecordedSpace>(first.space) == ptx::RecordedSpace::Global) {
      finding.address = DeviceAddress{first.address};
      locate_in_buffers(finding, launch, site.access_bytes());
    }
  }
  return finding;
}

}  // namespace ptxstep
