#include "capture/guest/fingerprinter.hpp"

#include <algorithm>

#include "capture/frameworks/frameworks.hpp"
#include "capture/guest/following_kernel.hpp"
#include "capture/guest/guarded_memory.hpp"
#include "capture/scan/scan_plan.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t fingerprint_memory_size = 8 * mib;
constexpr std::uint64_t counter_room = 256;
constexpr std::uint64_t in_graph_bit = std::uint64_t{1} << 63U;
constexpr double seconds_between_batches = 1;

bool is_fingerprinted(const OperatorRecord::Entry& entry) {
  return entry.argument.role != TensorRole::Input && entry.depth == 0;
}

/// Differs between operators that differ in place, kernels or the form of their outputs.
std::uint64_t identity_of(const OperatorWork& work) {
  WordHash hash;
  const auto add = [&](auto word) { hash.add(word); };
  const OperatorPlace& place = work.record->place();
  add(work.name());
  add(place.site);
  add(place.module);
  add(place.forward);
  for (const Submission& launch : work.launches) {
    add(launch.call.identity.name);
  }
  for (const OperatorRecord::Entry& entry : work.record->entries()) {
    if (is_fingerprinted(entry)) {
      const TensorView view = work.record->view_of(entry);
      add(entry.argument.word);
      add(std::int64_t{entry.argument.list_index});
      add(static_cast<std::uint64_t>(entry.type) + 256 * view.shape.size());
      std::ranges::for_each(view.shape, add);
      std::ranges::for_each(view.strides, add);
    }
  }
  return hash.value;
}

}  // namespace

/// The ring stays readable after the context is gone, so this is never destroyed.
struct Fingerprinter::Context {
  struct alignas(64 * kib) Ring {
    std::array<Fingerprint, fingerprint_ring_size> entries;
  };

  explicit Context(const GpuContext& context)
      : kernel(context, fingerprint_kernels_ptx, "fingerprint"),
        memory(context.device, fingerprint_memory_size, fingerprint_memory_size) {}

  FollowingKernel kernel;
  std::unique_ptr<Ring> ring = std::make_unique<Ring>();
  Owned<void*> registration =
      register_host_memory(std::as_writable_bytes(std::span(ring->entries)));
  CUdeviceptr ring_on_device = device_address_of(ring.get());
  GuardedMemory memory;
  ScanScratch scratch{memory.get() + counter_room, fingerprint_memory_size - counter_room,
                      fingerprint_scratch_bytes(max_scan_ranges)};

  std::unordered_map<std::uint64_t, std::uint32_t> numbers;  ///< By `identity_of`.
  std::uint64_t expected = 0;
  std::uint64_t taken = 0;
  // These have yet to be sent.
  Json operators = Json::array();
  std::vector<Fingerprint> fingerprints;
};

void Fingerprinter::prepare(const GpuContext& context) {
  const RelaxedCapture relaxed;
  const ContextScope scope(context.handle);
  auto* made = new Context(context);
  const std::lock_guard lock(mutex_);
  contexts_[&context] = made;
}

bool Fingerprinter::has_kernel(CUfunction function) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(contexts_,
                             [&](const auto& entry) { return entry.second->kernel.is(function); });
}

std::uint32_t Fingerprinter::number_of(Context& context, const OperatorWork& work) {
  const auto [known, is_new] = context.numbers.try_emplace(
      identity_of(work), static_cast<std::uint32_t>(context.numbers.size()));
  if (is_new) {
    Operator step = work.record->describe(process_pools());
    step.id = known->second;
    step.site.name = work.display_name();
    const std::vector<Tensor> all = std::exchange(step.tensors, {});
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (is_fingerprinted(work.record->entries()[i])) {
        step.tensors.push_back(all[i]);
      }
    }
    Json& described = context.operators.emplace_back(step);
    described["kernels"] = Json::array();
    for (const Submission& launch : work.launches) {
      described["kernels"].push_back(*launch.call.identity.name);
    }
  }
  return known->second;
}

bool Fingerprinter::follow(const OperatorWork& work) {
  std::vector<ScanRange> ranges;
  for (const OperatorRecord::Entry& entry : work.record->entries()) {
    if (!is_fingerprinted(entry)) {
      continue;
    }
    std::optional<ScanRange> range = range_of(work.record->view_of(entry));
    const std::optional<Allocation> allocation = memory_.find(entry.address);
    if (!range || !allocation || allocation->device != work.stream->context->device ||
        ranges.size() == UINT16_MAX) {
      return false;
    }
    set_fingerprinted(*range, static_cast<std::uint16_t>(ranges.size()), entry.type);
    ranges.push_back(*range);
  }
  std::unique_lock lock(mutex_);
  const auto found = contexts_.find(work.stream->context);
  if (ranges.empty() || found == contexts_.end()) {
    return ranges.empty();
  }
  Context& context = *found->second;
  FingerprintJob job{{.scratch = context.scratch.take(work, fingerprint_scratch_bytes(std::min(
                                                                ranges.size(), max_scan_ranges))),
                      .counter = context.memory.get(),
                      .ring = context.ring_on_device,
                      .first_launch = work.launches.empty() ? work.collective_call
                                                            : work.launches.front().sequence,
                      .op = number_of(context, work),
                      .launches = static_cast<std::uint16_t>(work.launches.size())}};
  if (job.header.scratch == 0) {
    return false;
  }
  if (work.is_captured) {
    job.header.first_launch = in_graph_bit | captured_.size();
    captured_by_record_[work.record.get()] =
        &captured_.emplace_back(Captured{work.record, &context, ranges.size()});
  } else {
    context.expected += ranges.size();
  }
  // Enqueuing blocks while the stream's queue is full.
  lock.unlock();
  const ContextScope scope(work.context());
  for (std::span<const ScanRange> rest = ranges; !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), max_scan_ranges));
    std::ranges::copy(some, job.ranges.begin());
    if (!context.kernel.launch({some.size(), blocks_for_each(some, 3), some.size()}, &job,
                               work.stream->handle, work.is_captured)) {
      lock.lock();
      context.expected -= work.is_captured ? 0 : rest.size();
      return false;
    }
    rest = rest.subspan(some.size());
  }
  return true;
}

void Fingerprinter::on_graph_launch(const Graph& graph, std::uint64_t sequence) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t first = sequence;
  for (const GraphNode& node : graph.nodes) {
    const auto found = captured_by_record_.find(node.caller ? node.caller->op.get() : nullptr);
    if (found != captured_by_record_.end()) {
      Captured& captured = *found->second;
      if (captured.launches.empty() || captured.launches.back().first < first) {
        captured.launches.emplace_back(sequence, 0);
        captured.context->expected += captured.outputs;
      }
      auto& [start, count] = captured.launches.back();
      count = static_cast<std::uint16_t>(sequence - start + (node.is_launch() ? 1 : 0));
    }
    sequence += node.is_launch() ? 1 : 0;
  }
}

void Fingerprinter::take_finished(Context& context) {
  while (true) {
    Fingerprint& shared = context.ring->entries[context.taken % fingerprint_ring_size];
    const std::uint32_t order = std::atomic_ref(shared.order).load(std::memory_order_acquire);
    const auto lead =
        static_cast<std::int32_t>(order - static_cast<std::uint32_t>(context.taken + 1));
    if (lead < 0) {
      return;
    }
    if (lead > 0) {
      throw SystemError("the GPU made fingerprints faster than they could be saved");
    }
    ++context.taken;
    Fingerprint& taken = context.fingerprints.emplace_back(shared);
    if ((taken.first_launch & in_graph_bit) != 0) {
      Captured& captured = captured_.at(taken.first_launch & ~in_graph_bit);
      // The launches of a graph that was cloned or nested are not known.
      std::tie(taken.first_launch, taken.launches) =
          captured.launches.empty() ? decltype(Captured::launches)::value_type()
                                    : captured.launches.front();
      if (++captured.outputs_taken % captured.outputs == 0 && !captured.launches.empty()) {
        captured.launches.pop_front();
      }
    }
  }
}

bool Fingerprinter::send(bool is_last) {
  std::vector<std::pair<Json, std::vector<Fingerprint>>> batches;
  bool is_all = true;
  std::unique_lock lock(mutex_);
  const bool is_due = is_last || seconds_since(last_sent_) > seconds_between_batches;
  for (const auto& [owner, context] : contexts_) {
    take_finished(*context);
    is_all = is_all && context->taken >= context->expected;
    if (is_due && !context->fingerprints.empty()) {
      batches.emplace_back(Json{{"op", "fingerprints"},
                                {"device", owner->device},
                                {"gpu", owner->info},
                                {"context", std::bit_cast<std::uint64_t>(owner)},
                                {"operators", std::exchange(context->operators, Json::array())}},
                           std::exchange(context->fingerprints, {}));
      last_sent_ = GuestClock::now();
    }
  }
  lock.unlock();
  for (const auto& [header, fingerprints] : batches) {
    link_.tell(header, std::as_bytes(std::span(fingerprints)));
  }
  return is_all;
}

}  // namespace ptxstep
