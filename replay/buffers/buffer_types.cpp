#include "replay/buffers/buffer_types.hpp"

#include <algorithm>
#include <cmath>

#include "base/enum_names.hpp"
#include "base/text.hpp"
#include "harness/launch/signature.hpp"
#include "replay/buffers/buffer_lookup.hpp"

namespace ptxstep {
namespace {

constexpr EnumNames<TypeOrigin, 6> type_origin_names{
    {"option", "spec", "tensor", "ptx", "signature", "guess"}};

/// Whether nearly all the values that are not zero, read as `Float`, have everyday magnitudes.
template <typename Float>
bool looks_like(ByteSpan sample) {
  std::size_t ordinary = 0;
  std::size_t odd = 0;
  for (std::size_t at = 0; at + sizeof(Float) <= sample.size(); at += sizeof(Float)) {
    const double magnitude = std::fabs(load<Float>(sample, at));
    if (magnitude != 0 && !std::isnan(magnitude)) {
      ++(magnitude > 1e-12 && magnitude < 1e12 ? ordinary : odd);
    }
  }
  return ordinary > 9 * odd;
}

/// Each type applies from its pointer's offset up to the next pointer of another type.
std::vector<TypedView> views_for_types(const std::map<std::uint64_t, InferredType>& types) {
  std::vector<TypedView> views;
  for (const auto& [offset, inferred] : types) {
    TypedView next{plain_view(inferred.type), inferred.origin};
    if (views.empty()) {
      views.push_back(next);
      continue;
    }
    View& last = views.back().view;
    if (last.type == inferred.type) {
      continue;
    }
    if (offset % size_of(last.type) != 0 || offset % size_of(inferred.type) != 0) {
      return {{plain_view(ElementType::U8), TypeOrigin::Guess}};
    }
    last.length = offset / size_of(last.type) - last.offset;
    next.view.offset = offset / size_of(inferred.type);
    views.push_back(next);
  }
  return views;
}

bool view_fits(const View& view, const Launch& launch, const Buffer& buffer) {
  try {
    const BoundView bound(view, buffer.name, buffer.contents, index_buffer_lookup(launch, nullptr));
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

std::string_view to_string(TypeOrigin origin) { return type_origin_names.name(origin); }

void ViewChoices::add(std::string_view text) {
  const std::size_t equals = text.substr(0, text.find('[')).find('=');
  if (equals == std::string_view::npos) {
    unnamed = parse_view(text);
  } else {
    named[std::string(trim(text.substr(0, equals)))] = parse_view(text.substr(equals + 1));
  }
}

std::string describe(const TypedView& typed) {
  const std::string view = to_string(typed.view);
  switch (typed.origin) {
    case TypeOrigin::Ptx:
      return view + " (from the PTX)";
    case TypeOrigin::Signature:
      return view + " (from the kernel's signature)";
    case TypeOrigin::Guess:
      return view + " (a guess; --as sets it)";
    default:
      return to_string(typed.view);
  }
}

View view_from_offset(View view, std::uint64_t byte_offset, std::string_view name) {
  if (byte_offset % size_of(view.type) != 0) {
    throw InputError(
        "{} points {} bytes into its buffer, which is not a whole number of {} elements", name,
        byte_offset, to_string(view.type));
  }
  view.offset += byte_offset / size_of(view.type);
  return view;
}

LaunchViews::LaunchViews(const Launch& launch, const ViewChoices& choices)
    : launch_(launch), choices_(choices), uses_(launch) {
  for (const auto& [name, view] : choices.named) {
    if (const auto named = find_named_buffer(launch, name)) {
      chosen_.try_emplace(named->buffer, name, named->offset);
    }
  }
}

ElementType LaunchViews::guess_from(const Blob& contents) {
  if (contents.size() % 4 != 0 || contents.size() == 0) {
    return ElementType::U8;
  }
  const std::uint64_t start =
      contents.pages().empty() ? 0 : contents.pages().front().index * page_size;
  const Bytes sample = contents.read(start, std::min(contents.size() - start, page_size));
  const bool holds_words = contents.size() % 8 == 0;
  if (holds_words && !addresses_) {
    addresses_.emplace(launch_.buffers);
  }
  if (holds_words && addresses_->resolve({load<std::uint64_t>(sample)})) {
    return ElementType::U64;
  }
  if (looks_like<float>(sample)) {
    return ElementType::F32;
  }
  return holds_words && looks_like<double>(sample) ? ElementType::F64 : ElementType::I32;
}

std::vector<TypedView> LaunchViews::without_choices(std::size_t index, const Blob& contents) {
  const Buffer& buffer = launch_.buffers[index];
  if (!buffer.view.empty()) {
    return {{parse_view(buffer.view), TypeOrigin::Spec}};
  }
  if (buffer.type) {
    return {{plain_view(*buffer.type), TypeOrigin::Spec}};
  }
  std::vector<TypedView> views = views_for_types(uses_.types_of(index));
  if (views.empty()) {
    return {{plain_view(guess_from(contents)), TypeOrigin::Guess}};
  }
  // If the PTX gives only the elements' width, the contents may suggest their type.
  TypedView& first = views.front();
  if (views.size() == 1 && first.origin == TypeOrigin::Guess) {
    const ElementType guess = guess_from(contents);
    first.view.type = size_of(guess) == size_of(first.view.type) ? guess : first.view.type;
  }
  return views;
}

std::vector<TypedView> LaunchViews::of(std::size_t buffer, const Blob& contents) {
  if (const auto named = chosen_.find(buffer); named != chosen_.end()) {
    const auto& [name, offset] = named->second;
    return {{view_from_offset(choices_.named.at(name), offset, name), TypeOrigin::Option}};
  }
  std::vector<TypedView> views = without_choices(buffer, contents);
  if (const std::optional<View>& chosen = choices_.unnamed; chosen && views.size() == 1) {
    const bool is_unknown = views.front().origin == TypeOrigin::Guess;
    const bool adds_a_shape = !is_plain(*chosen) && chosen->type == views.front().view.type;
    if ((is_unknown || adds_a_shape) && view_fits(*chosen, launch_, launch_.buffers[buffer])) {
      return {{*chosen, TypeOrigin::Option}};
    }
  }
  return views;
}

std::vector<TypedView> views_of(const Launch& launch, std::size_t buffer, const Blob& contents,
                                const ViewChoices& choices) {
  return LaunchViews(launch, choices).of(buffer, contents);
}

}  // namespace ptxstep
