// The investigations that use two runs' outputs, and the steps of at most one side at a time.

#include <algorithm>

#include "investigate/step/describe.hpp"
#include "investigate/step/inquiry.hpp"
#include "investigate/step/live_tracer.hpp"
#include "investigate/step/numbers.hpp"
#include "investigate/step/stored_trace.hpp"
#include "investigate/step/untraced.hpp"
#include "replay/diff/buffer_matching.hpp"

namespace ptxstep {
namespace {

/// Returns the place in `side` that corresponds to an address in the buffers of `first`.
std::optional<BufferOffset> place_in(const Side& side, const Side& first, std::uint64_t address) {
  const BufferOffset place = AddressMap(first.launch.buffers).resolve({address}).value();
  const auto buffer = BufferMatching(first.launch, side.launch).in_b(place.buffer);
  return buffer ? std::optional(BufferOffset{*buffer, place.offset}) : std::nullopt;
}

/// Returns the store, or one of the atomics, that wrote a byte of the outputs.
std::optional<ValueRef> writer_of(Timeline& side, const std::optional<BufferOffset>& place) {
  if (!place) {
    return std::nullopt;
  }
  const Blob hashes = side.tracer()
                          .hashes_within(place->buffer, {place->offset, place->offset + 1})
                          .value_or(Blob());
  for (const std::uint64_t thread :
       compare_hashes(hashes, Blob(hashes.size()), side.block_size(), 2).threads) {
    side.trace_around(thread);
  }
  const Provenances from = side.provenance_of_output(
      {.address = side.side().launch.buffers[place->buffer].address.value + place->offset,
       .size = 1});
  const std::vector<ValueRef>& writes = from.atomics.empty() ? from.stores : from.atomics;
  return writes.empty() ? std::nullopt : std::optional(std::ranges::min(writes));
}

/// Returns the final value that `side` has at the place where `store` writes.
std::uint64_t output_of(const Side& side, const Timeline& storing, ValueRef store) {
  const Location location = storing.location_of(store);
  const BufferOffset place = place_in(side, storing.side(), location.address).value();
  const Blob& contents = side.outcome.contents_after(side.launch, place.buffer);
  std::uint64_t bits = 0;
  contents.read(place.offset,
                std::as_writable_bytes(std::span(&bits, 1))
                    .first(std::min<std::uint64_t>(location.size, contents.size() - place.offset)));
  return bits;
}

bool blame_store(Inquiry& inquiry, Timeline& reference, std::uint64_t address) {
  const auto store = writer_of(reference, place_in(reference.side(), inquiry.a, address));
  if (!store) {
    return false;
  }
  const bool is_atomic = reference.site(store->event).role == ptx::Role::Atomic;
  const std::array outputs{output_of(inquiry.a, reference, *store),
                           output_of(inquiry.b, reference, *store)};
  const bool blames_a = outputs[0] != output_of(reference.side(), reference, *store);
  const ptx::Type type =
      is_atomic ? reference.site(store->event).op->modes.type : type_to_show(reference, *store);
  Divergence divergence =
      is_atomic
          ? Divergence{DivergenceClass::Atomics,
                       "most likely the order of the atomics on this element, which is not fixed"}
          : blame_steps_before(reference, *store, blames_a ? inquiry.a : inquiry.b,
                               outputs[blames_a ? 0 : 1], true);
  if (is_atomic && !are_roughly_equal(outputs[0], outputs[1], type) &&
      !reference.site(store->event).has(ptx::Modifier::Exch) &&
      !reference.site(store->event).has(ptx::Modifier::Cas)) {
    divergence = {
        DivergenceClass::Undetermined,
        "atomics compute this element, but their order does not account for so large a difference"};
  }
  divergence.a = store;
  Finding finding = describe_divergence(divergence, &reference, nullptr);
  const SideOfStep traced = finding.sides.front();
  finding.sides.clear();
  for (const Side* side : {&inquiry.a, &inquiry.b}) {
    finding.sides.push_back(
        side == &reference.side() && !is_atomic
            ? traced
            : describe_untraced_side(side->label, outputs[finding.sides.size()], type));
  }
  finding.ulp = ulps_between(outputs[0], outputs[1], type);
  inquiry.name_output(finding, address);
  inquiry.lead_with(std::move(finding));
  return true;
}

}  // namespace

void inquire_without_trace(Inquiry& inquiry) {
  // The steps behind the greatest error say most about whether rounding can be to blame.
  const auto address = inquiry.differing_address(true);
  if (auto finding = inquiry.broken_rule()) {
    inquiry.lead_with(std::move(*finding));
    return;
  }
  const auto is_on_cpu = [](const Side& side) { return side.device && side.info.kind == "cpu"; };
  std::optional<Side> fresh;
  const Side* reference = is_on_cpu(inquiry.b) ? &inquiry.b : &inquiry.a;
  if (!is_on_cpu(*reference)) {
    reference = &fresh.emplace(on_cpu(inquiry.a));
  }
  Timeline timeline = inquiry.timeline_of(*reference, ptx::Detail::Everything);
  if (!address || reference->outcome.fault || !blame_store(inquiry, timeline, *address)) {
    inquiry.note("no store that the CPU can trace writes the element that differs");
  }
}

void inquire_into_shapes(Inquiry& inquiry) {
  const std::string why = fmt::format("{}; that is the host's choice, and not rounding",
                                      describe_causes(inquiry.report.prior));
  const auto address = inquiry.differing_address();
  Finding finding{.kind = FindingKind::Divergence,
                  .message = "different launch shape: " + why,
                  .cause = std::string(divergence_class_names.name(DivergenceClass::Shape))};
  try {
    Timeline a = inquiry.timeline_of(inquiry.a, ptx::Detail::Everything);
    Timeline b = inquiry.timeline_of(inquiry.b, ptx::Detail::Everything);
    const Divergence divergence{
        DivergenceClass::Shape, why,
        address ? writer_of(a, place_in(inquiry.a, inquiry.a, *address)) : std::nullopt,
        address ? writer_of(b, place_in(inquiry.b, inquiry.a, *address)) : std::nullopt};
    if (divergence.a || divergence.b) {
      finding = describe_divergence(divergence, &a, &b);
    }
    if (divergence.a && divergence.b) {
      const Finding other = describe_divergence({.b = divergence.b}, &a, &b);
      finding.other = {other.file, other.line, other.ptx_line, other.block, other.thread};
      inquiry.note(fmt::format("in {}, block {}, thread {} stores that element", inquiry.b.label,
                               to_string(*other.block), to_string(*other.thread)));
    }
  } catch (const TraceError& error) {
    inquiry.note(error.what());
  }
  if (address) {
    inquiry.name_output(finding, *address);
  }
  inquiry.lead_with(std::move(finding));
}

}  // namespace ptxstep
