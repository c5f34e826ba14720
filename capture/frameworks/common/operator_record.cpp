#include "capture/frameworks/common/operator_record.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

namespace ptxstep {
namespace {

/// Temporaries are searched one by one, so an operator with long lists of tensors keeps none.
constexpr std::size_t max_entries_with_temporaries = 48;

}  // namespace

std::optional<HostLine> host_line_of(const OperatorPlace& place) {
  // A backward function may be the user's own. Otherwise the call of the backward pass says more
  // than a library's line does.
  const bool is_own = place.site != nullptr && place.site->has_users_line();
  const CallSite* site = is_own || !place.backward_call ? place.site : place.backward_call;
  return site ? site->host_line() : std::nullopt;
}

const std::string* intern(std::string_view text) {
  static auto* const mutex = new std::mutex;
  static auto* const texts = new std::set<std::string, std::less<>>;
  const std::lock_guard lock(*mutex);
  const auto found = texts->find(text);
  return found != texts->end() ? &*found : &*texts->emplace(text).first;
}

Tensor TensorView::copy() const {
  return {.address = address,
          .type = type,
          .shape = {shape.begin(), shape.end()},
          .strides = {strides.begin(), strides.end()}};
}

ByteRange TensorView::extent() const {
  const auto element_size = static_cast<std::int64_t>(size_of(type));
  ByteRange range{address.value, address.value + size_of(type)};
  for (std::size_t i = 0; i < shape.size(); ++i) {
    (strides[i] < 0 ? range.begin : range.end) +=
        static_cast<std::uint64_t>((shape[i] - 1) * strides[i] * element_size);
  }
  return range;
}

void OperatorRecord::Constants::add(double number) {
  has_nan = has_nan || std::isnan(number);
  has_infinity = has_infinity || std::isinf(number);
  has_negative = has_negative || number < 0;
  least = std::min(least, std::abs(number));
  greatest = std::max(greatest, std::abs(number));
}

std::shared_ptr<OperatorRecord> OperatorRecord::of_launch(const OperatorPlace& place,
                                                          const std::string* name) {
  auto record = std::make_shared<OperatorRecord>();
  record->name_ = name;
  record->place_ = place;
  record->is_one_launch_ = true;
  return record;
}

void OperatorRecord::reset(const std::string* name) {
  name_ = name;
  place_ = {};
  constants_ = {};
  has_wrapper_ = false;
  has_unchosen_launch_ = false;
  id_.reset();
  jit_arguments_.clear();
  entries_.clear();
  dimensions_.clear();
}

OperatorRecord::Entry OperatorRecord::entry_for(const Argument& argument, const TensorView& tensor,
                                                PoolTime time) {
  const auto first = static_cast<std::uint32_t>(dimensions_.size());
  dimensions_.insert(dimensions_.end(), tensor.shape.begin(), tensor.shape.end());
  dimensions_.insert(dimensions_.end(), tensor.strides.begin(), tensor.strides.end());
  return {.argument = argument,
          .identity = tensor.identity,
          .storage = tensor.storage,
          .address = tensor.address,
          .type = tensor.type,
          .rank = static_cast<std::uint32_t>(tensor.shape.size()),
          .first_dimension = first,
          .time = time};
}

void OperatorRecord::add_argument(const Argument& argument, const TensorView& tensor,
                                  PoolTime time) {
  entries_.push_back(entry_for(argument, tensor, time));
  entries_.back().is_argument = true;
}

void OperatorRecord::add_argument(const Argument& argument, const Tensor& tensor,
                                  const PoolMap& pools) {
  const std::optional<PoolRange> block = pools.block_at(tensor.address);
  const std::vector<std::int64_t> shape(tensor.shape.begin(), tensor.shape.end());
  add_argument(
      argument,
      {.storage = block ? ByteRange{block->address.value, block->end().value} : tensor.extent(),
       .address = tensor.address,
       .type = tensor.type,
       .shape = shape,
       .strides = tensor.strides},
      pools.now());
}

void OperatorRecord::add_result(const Argument& argument, const TensorView& tensor, PoolTime time) {
  const std::lock_guard lock(mutex_);
  const auto written = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.identity == tensor.identity && entry.depth == 0 &&
           entry.argument.role != TensorRole::Input;
  });
  // An `out` argument may have been resized.
  if (written != entries_.end()) {
    const bool is_argument = written->is_argument;
    *written = entry_for(written->argument, tensor, time);
    written->is_argument = is_argument;
    return;
  }
  std::erase_if(entries_, [&](const Entry& entry) {
    return entry.depth != 0 && entry.storage.overlaps(tensor.storage);
  });
  entries_.push_back(entry_for(argument, tensor, time));
}

void OperatorRecord::add_temporary(const Argument& argument, const TensorView& tensor,
                                   PoolTime time, std::uint32_t depth) {
  if (entries_.size() >= max_entries_with_temporaries) {
    return;
  }
  const auto known = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.storage.overlaps(tensor.storage); });
  // Calls end from the inside out, and the outermost to return a storage names it best.
  if (known != entries_.end() && known->depth <= depth) {
    return;
  }
  const std::lock_guard lock(mutex_);
  Entry& entry = known != entries_.end() ? *known : entries_.emplace_back();
  entry = entry_for(argument, tensor, time);
  entry.depth = depth;
}

TensorView OperatorRecord::view_of(const Entry& entry) const {
  const auto dimensions = std::span(dimensions_).subspan(entry.first_dimension);
  return {entry.identity,
          entry.storage,
          entry.address,
          entry.type,
          dimensions.first(entry.rank),
          dimensions.subspan(entry.rank, entry.rank)};
}

std::uint64_t OperatorRecord::signature() const {
  WordHash hash;
  hash.add(name_);
  hash.add(place_.site);
  hash.add(place_.forward);
  for (const Entry& entry : entries_) {
    hash.add(static_cast<std::uint64_t>(entry.type) + 256 * std::uint64_t{entry.rank});
  }
  for (const std::int64_t number : dimensions_) {
    hash.add(number);
  }
  return hash.value;
}

Operator OperatorRecord::describe(const PoolMap& pools) const {
  const std::lock_guard lock(mutex_);
  Operator step{.site = {.name = name_ ? *name_ : "",
                         .module = place_.module ? *place_.module : "",
                         .host = host_line_of(place_),
                         .forward = place_.forward ? place_.forward->host_line() : std::nullopt}};
  step.jit_arguments = jit_arguments_;
  std::set<std::string> arguments;
  std::set<std::string> names;
  for (const Entry& entry : entries_) {
    Tensor tensor = view_of(entry).copy();
    const auto& [word, list_index, role] = entry.argument;
    const std::string plain = list_index < 0 ? *word : fmt::format("{}[{}]", *word, list_index);
    tensor.argument = plain;
    for (int count = 2; !arguments.insert(tensor.argument).second; ++count) {
      tensor.argument = fmt::format("{}.{}", plain, count);
    }
    tensor.role = role;
    tensor.name = pools.name_of(tensor.extent(), entry.time);
    if (tensor.name.empty() || !names.insert(tensor.name).second) {
      tensor.name = tensor.argument;
    }
    step.tensors.push_back(std::move(tensor));
  }
  // The parameter of a lone module, such as "weight", may be named like another argument.
  for (Tensor& tensor : step.tensors) {
    tensor.name = arguments.contains(tensor.name) ? tensor.argument : tensor.name;
  }
  return step;
}

std::uint64_t OperatorRecord::id_from(std::uint64_t sequence) {
  const std::lock_guard lock(mutex_);
  id_ = id_.value_or(sequence);
  return *id_;
}

std::optional<std::uint64_t> OperatorRecord::id() const {
  const std::lock_guard lock(mutex_);
  return id_;
}

}  // namespace ptxstep
