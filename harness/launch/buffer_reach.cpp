#include "harness/launch/buffer_reach.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace ptxstep {

bool BufferReach::is_needed_for(const Spec& spec) {
  constexpr std::size_t most_of_both = 100;
  return std::min(spec.buffers.size(), spec.launches.size()) > most_of_both;
}

BufferReach::BufferReach(const Spec& spec, const std::vector<Buffer>& buffers)
    : addresses_(buffers), index_buffers_(buffers.size()) {
  std::map<std::string_view, std::size_t> places;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    places[buffers[i].name] = i;
    unnamed_.insert(i);
  }
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    // A sparse view names them as in `f32[csr,4x5,rowptr=p,colind=c]`.
    for (const std::string_view value : split(buffers[i].view, '=')) {
      const auto found = places.find(trim(value.substr(0, value.find_first_of(",]"))));
      if (found != places.end()) {
        index_buffers_[i].push_back(found->second);
      }
    }
  }
  for (const LaunchSpec& launch : spec.launches) {
    for (const std::size_t place : named_by(launch)) {
      unnamed_.erase(place);
    }
  }
  for (const Buffer& buffer : buffers) {
    if (!buffer.poisoned) {
      share_targets_in(buffer.contents, Blob(buffer.size()));
    }
  }
}

std::set<std::size_t> BufferReach::places_for(const LaunchSpec& launch) const {
  std::set<std::size_t> places = named_by(launch);
  for (const auto* others : {&pointed_to_, &unnamed_}) {
    for (const std::size_t place : *others) {
      places.insert(place);
      places.insert(index_buffers_[place].begin(), index_buffers_[place].end());
    }
  }
  return places;
}

void BufferReach::follow(const Launch& launch, const Outcome& outcome) {
  unnamed_.clear();
  for (const auto& [place, contents] : outcome.changed) {
    share_targets_in(contents, launch.buffers[place].contents);
  }
}

void BufferReach::add_targets_in(ByteSpan bytes, std::set<std::size_t>& places) const {
  for (std::size_t at = 0; at + sizeof(DeviceAddress) <= bytes.size();
       at += sizeof(DeviceAddress)) {
    if (const auto target = addresses_.resolve({load<std::uint64_t>(bytes, at)})) {
      places.insert(target->buffer);
    }
  }
}

void BufferReach::share_targets_in(const Blob& contents, const Blob& before) {
  for (const std::uint64_t page : differing_pages(contents, before)) {
    add_targets_in(contents.read_page(page), pointed_to_);
  }
}

std::set<std::size_t> BufferReach::named_by(const LaunchSpec& launch) const {
  std::set<std::size_t> places;
  for (const ArgumentSpec& argument : launch.arguments) {
    add_targets_in(argument.bytes, places);
    for (const PointerSpec& pointer : argument.pointers) {
      places.insert(pointer.buffer);
      places.insert(index_buffers_[pointer.buffer].begin(), index_buffers_[pointer.buffer].end());
    }
  }
  return places;
}

}  // namespace ptxstep
