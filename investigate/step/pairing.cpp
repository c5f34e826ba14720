#include "investigate/step/pairing.hpp"

#include "investigate/step/places.hpp"

namespace ptxstep {

Pairing::Pairing(Timeline& first, Timeline& second)
    : a(first),
      b(second),
      matching_(a.side().launch, b.side().launch),
      lines_(*a.side().launch.code, a.kernel(), *b.side().launch.code, b.kernel()),
      is_one_build_(a.side().launch.kernel == b.side().launch.kernel &&
                    a.kernel().text() == b.kernel().text()) {
  const std::optional<Source>& of_a = a.side().launch.code->source;
  const std::optional<Source>& of_b = b.side().launch.code->source;
  is_one_source_ = of_a && of_b && of_a->main.text == of_b->main.text &&
                   of_a->headers == of_b->headers && of_a->defines == of_b->defines;
  for (const Buffer& buffer : a.side().launch.buffers) {
    has_same_addresses_ &= address_in_b(buffer.address.value) == buffer.address.value;
  }
}

std::uint64_t Pairing::address_in_b(std::uint64_t address) const {
  const auto place = a.resolve(address);
  const auto buffer = place ? matching_.in_b(place->buffer) : std::nullopt;
  return buffer ? b.side().launch.buffers[*buffer].address.value + place->offset : address;
}

std::uint64_t Pairing::address_in_a(std::uint64_t address) const {
  const auto place = b.resolve(address);
  const auto buffer = place ? matching_.in_a(place->buffer) : std::nullopt;
  return buffer ? a.side().launch.buffers[*buffer].address.value + place->offset : address;
}

bool Pairing::are_on_same_line(const ptx::TraceSite& in_a, const ptx::TraceSite& in_b) const {
  const auto text_of_line = [](const Timeline& side, const ptx::Origin& origin) {
    return source_line(*side.side().launch.code, file_of(side.kernel(), origin), origin.line);
  };
  const std::uint32_t line_a = in_a.origin.line;
  const std::uint32_t line_b = in_b.origin.line;
  if (line_a == 0 || line_b == 0 ||
      (in_a.origin.in_toolkit ? line_a == line_b : lines_.correspond(line_a, line_b))) {
    return true;
  }
  const auto [entry, is_new] = same_lines_.try_emplace({&in_a, &in_b});
  if (is_new) {
    const std::string text = text_of_line(a, in_a.origin);
    entry->second = !text.empty() && text == text_of_line(b, in_b.origin);
  }
  return entry->second;
}

bool Pairing::load_each_others_elements(ValueRef in_a, ValueRef in_b) {
  return a.site(in_a.event).role == ptx::Role::Load && b.site(in_b.event).role == ptx::Role::Load &&
         a.would_load(in_a, b.location_of(in_b).address, b.bits(in_b)) &&
         b.would_load(in_b, a.location_of(in_a).address, a.bits(in_a));
}

void Pairing::trace_around(std::uint64_t thread) {
  for (Timeline* side : {&a, &b}) {
    if (thread / side->block_size() < side->side().launch.shape.grid.volume()) {
      side->trace_around(thread);
    }
  }
}

}  // namespace ptxstep
