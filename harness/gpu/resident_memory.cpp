#include "harness/gpu/resident_memory.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/gpu/address_space.hpp"
#include "harness/launch/loader_words.hpp"
#include "snapshot/model/margin_writes.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t max_bytes_per_write = 4 * mib;

}  // namespace

void ResidentMemory::map_buffers(const Launch& launch) {
  if (has_fixed_mappings_) {
    return;
  }
  Json ranges = Json::array();
  for (const AddressRange& range : fixed_mappings_) {
    ranges.push_back({range.begin, range.end});
  }
  std::map<DeviceAddress, Blob> kept;
  for (const Buffer& buffer : launch.buffers) {
    if (!buffer.is_variable()) {
      ranges.push_back({buffer.address.value, buffer.address.value + buffer.size()});
      if (auto held = resident_.extract(buffer.address);
          held && held.mapped().size() == buffer.size()) {
        kept.insert(std::move(held));
      }
    }
  }
  const Json reply = worker_.call({{"op", "place"}, {"ranges", ranges}}).header;
  for (const Json& range : reply.at("fresh")) {
    const AddressRange fresh{range.at(0), range.at(1)};
    std::erase_if(kept, [&](const auto& held) {
      return fresh.overlaps({held.first.value, held.first.value + held.second.size()});
    });
  }
  resident_ = std::move(kept);
  has_fixed_mappings_ = !fixed_mappings_.empty();
}

const std::optional<ResidentMemory::Variable>& ResidentMemory::find_variable(
    const Launch& launch, const std::string& symbol, int module) {
  const auto [entry, is_new] = variables_.try_emplace({module, symbol});
  std::optional<Variable>& variable = entry->second;
  if (!is_new) {
    return variable;
  }
  const Json reply =
      worker_.call({{"op", "variable"}, {"module", module}, {"symbol", symbol}}).header;
  if (!reply.contains("address")) {
    return variable;
  }
  variable = Variable{.address = {reply.at("address")}, .size = reply.at("size")};
  const std::vector<std::uint64_t> offsets = loader_word_offsets(launch, symbol, variable->size);
  if (offsets.empty()) {
    return variable;
  }
  const Blob as_loaded = download(variable->address, Blob(variable->size), nullptr);
  for (const std::uint64_t offset : offsets) {
    variable->loader_words[offset] = as_loaded.read(offset, sizeof(DeviceAddress));
  }
  return variable;
}

void ResidentMemory::locate_variables(const Launch& launch, int module) {
  const std::size_t count = launch.buffers.size();
  NewAddresses moved_to(count);
  NewAddresses moved_from(count);
  placed_.assign(count, nullptr);
  for (std::size_t i = 0; i < count; ++i) {
    const Buffer& buffer = launch.buffers[i];
    if (!buffer.is_variable()) {
      continue;
    }
    // A variable that this build of the code lacks is one that the kernel cannot use.
    if (const auto& variable = find_variable(launch, buffer.symbol, module)) {
      if (variable->size != buffer.size()) {
        throw InputError("the variable {} has {} in this code, but {} in the launch", buffer.name,
                         counted(variable->size, "byte"), buffer.size());
      }
      placed_[i] = &*variable;
      moved_to[i] = variable->address;
      moved_from[i] = buffer.address;
    }
  }
  const bool any_moved = std::ranges::any_of(placed_, std::identity{});
  if ((any_moved || any_moved_) && (moved_to != moved_to_ || moved_from != moved_from_)) {
    resident_.clear();
  }
  moved_to_ = std::move(moved_to);
  moved_from_ = std::move(moved_from);
  any_moved_ = any_moved;
}

void ResidentMemory::upload(DeviceAddress address, const Blob& contents,
                            const AddressMap& recorded) {
  if (!resident_.contains(address)) {
    worker_.call({{"op", "write"}, {"address", address.value}, {"zeros", contents.size()}});
    resident_[address] = Blob(contents.size());
  }
  const std::vector<std::uint64_t> pages = differing_pages(resident_[address], contents);
  for (std::size_t next = 0; next < pages.size();) {
    const std::uint64_t offset = pages[next] * page_size;
    std::uint64_t length = 0;
    while (next < pages.size() && pages[next] * page_size == offset + length &&
           length < max_bytes_per_write) {
      length += contents.page_length(pages[next++]);
    }
    Bytes bytes = contents.read(offset, length);
    if (any_moved_) {
      rebase_pointers(bytes, recorded, moved_to_);
    }
    worker_.call({{"op", "write"}, {"address", address.value + offset}}, bytes);
  }
  resident_[address] = contents;
  worker_.call({{"op", "watch"}, {"address", address.value}, {"size", contents.size()}});
}

Bytes ResidentMemory::restore(const Launch& launch, int module) {
  locate_variables(launch, module);
  const AddressMap recorded(launch.buffers);
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    const Buffer& buffer = launch.buffers[i];
    if (placed_[i]) {
      Blob contents = buffer.contents;
      for (const auto& [offset, word] : placed_[i]->loader_words) {
        contents = contents.with_bytes(offset, word);
      }
      upload(placed_[i]->address, contents, recorded);
    } else if (!buffer.is_variable() && buffer.size() != 0) {
      upload(buffer.address, buffer.contents, recorded);
    }
  }
  Bytes parameters = launch.parameter_bytes;
  rebase_pointers(parameters, recorded, moved_to_);
  return parameters;
}

Blob ResidentMemory::download(DeviceAddress address, const Blob& known, const AddressMap* actual) {
  worker_.send({{"op", "read"}, {"address", address.value}, {"size", known.size()}});
  std::vector<Blob::Page> pages;
  for (Message page = worker_.receive(); page.header.contains("page"); page = worker_.receive()) {
    if (actual) {
      rebase_pointers(page.payload, *actual, moved_from_);
    }
    pages.push_back(make_page(page.header.at("page"), page.payload));
  }
  return known.with_pages(pages);
}

void ResidentMemory::collect(const Launch& launch, Outcome& outcome) {
  std::vector<Buffer> as_placed = launch.buffers;
  for (std::size_t i = 0; i < as_placed.size(); ++i) {
    as_placed[i].address = moved_to_[i].value_or(as_placed[i].address);
  }
  const AddressMap actual(as_placed);
  for (std::size_t i = 0; i < as_placed.size(); ++i) {
    const Buffer& buffer = as_placed[i];
    if (buffer.size() == 0 || (buffer.is_variable() && !placed_[i])) {
      continue;
    }
    Blob& held = resident_.at(buffer.address);
    held = download(buffer.address, held, any_moved_ ? &actual : nullptr);
    Blob contents = held;
    if (placed_[i]) {
      for (const auto& [offset, word] : placed_[i]->loader_words) {
        if (contents.read(offset, word.size()) == word) {
          contents = contents.with_bytes(offset, buffer.contents.read(offset, word.size()));
        }
      }
    }
    outcome.set_contents(launch, i, std::move(contents));
  }
  // An overrun passes through a margin before it leaves every buffer, so that comes first.
  add_margin_writes(launch, outcome);
  check_overrun(launch, outcome);
}

void ResidentMemory::check_overrun(const Launch& launch, Outcome& outcome) {
  const Json reply = worker_.call({{"op", "overrun"}}).header;
  if (!reply.contains("address")) {
    return;
  }
  Finding finding{.kind = FindingKind::OutOfBounds, .address = DeviceAddress{reply.at("address")}};
  finding.message =
      fmt::format("the kernel changed {} outside every buffer without faulting, first at {}",
                  counted(reply.at("bytes"), "byte"), to_string(*finding.address));
  locate_in_buffers(finding, launch, 1);
  outcome.findings.push_back(std::move(finding));
}

}  // namespace ptxstep
