#include "capture/protocol/messages.hpp"

#include <tuple>

#include "capture/protocol/birth.hpp"

namespace ptxstep {
namespace {

// A value is sent as the list of its members, so one list serves for encoding and decoding.

template <typename T, typename Plain>
concept Is = std::same_as<std::remove_const_t<T>, Plain>;

auto members_of(Is<Watch> auto& v) {
  return std::tie(v.needs_kernel_name, v.needs_nvtx_range, v.needs_profiler_range, v.launches.first,
                  v.launches.last, v.triggers.fault, v.triggers.nan, v.triggers.hang,
                  v.triggers.inf, v.history, v.timeout_seconds, v.fingerprints);
}

auto members_of(Is<Allocation> auto& v) {
  return std::tie(v.address.value, v.size, v.kind, v.source, v.id, v.device, v.symbol, v.is_shared,
                  v.first_launch, v.end_launch, v.reservation, v.physical, v.physical_offset,
                  v.open_to);
}

auto members_of(Is<PoolRange> auto& v) {
  return std::tie(v.address.value, v.size, v.is_segment, v.born, v.freed, v.name);
}

auto members_of(Is<Transfer> auto& v) { return std::tie(v.to, v.size, v.from); }

auto members_of(Is<LaunchDescription> auto& v) {
  return std::tie(v.kernel, v.function, v.shape, v.parameter_bytes, v.stack_bytes, v.heap_bytes,
                  v.order, v.is_chosen, v.has_code, v.has_initial_variables, v.choice,
                  v.provenance.sequence, v.provenance.graph_node, v.provenance.call_site,
                  v.provenance.transfers, v.provenance.log, v.gaps, v.findings, v.textures,
                  v.missing_textures, v.parameter_is_texture, v.host_pointers, v.op, v.pool_time,
                  v.capture_time);
}

auto members_of(Is<BackedUpRange> auto& v) { return std::tie(v.address, v.size, v.offset); }

auto members_of(Is<Batch> auto& v) {
  return std::tie(v.device, v.gpu, v.launches, v.is_replayable, v.may_wait,
                  v.is_followed_by_transfer, v.arena, v.backup, v.scratch, v.pools);
}

auto members_of(Is<Birth> auto& v) {
  return std::tie(v.id, v.is_nan, v.has_arrived, v.op, v.address, v.read_infinity,
                  v.infinity_source, v.has_unknown_past, v.device, v.gpu, v.launches, v.is_in_graph,
                  v.pools, v.inputs);
}

template <typename T>
Json encode_member(const T& value) {
  Json list = Json::array();
  if constexpr (requires { members_of(value); }) {
    std::apply([&](const auto&... each) { (list.push_back(encode_member(each)), ...); },
               members_of(value));
  } else if constexpr (requires { value.has_value(); }) {
    return value ? encode_member(*value) : Json();
  } else if constexpr (requires { value.data(); } && !std::same_as<T, std::string>) {
    for (const auto& each : value) {
      list.push_back(encode_member(each));
    }
  } else {
    return value;
  }
  return list;
}

template <typename T>
void decode_member(const Json& json, T& value) {
  if constexpr (requires { members_of(value); }) {
    std::size_t next = 0;
    std::apply([&](auto&... each) { (decode_member(json.at(next++), each), ...); },
               members_of(value));
  } else if constexpr (requires { value.has_value(); }) {
    if (!json.is_null()) {
      decode_member(json, value.emplace());
    }
  } else if constexpr (requires { value.data(); } && !std::same_as<T, std::string>) {
    for (const Json& each : json) {
      decode_member(each, value.emplace_back());
    }
  } else {
    json.get_to(value);
  }
}

}  // namespace

void to_json(Json& json, const Watch& watch) { json = encode_member(watch); }
void from_json(const Json& json, Watch& watch) { decode_member(json, watch); }
void to_json(Json& json, const Allocation& allocation) { json = encode_member(allocation); }
void from_json(const Json& json, Allocation& allocation) { decode_member(json, allocation); }
void to_json(Json& json, const PoolRange& range) { json = encode_member(range); }
void from_json(const Json& json, PoolRange& range) { decode_member(json, range); }
void to_json(Json& json, const LaunchDescription& launch) { json = encode_member(launch); }
void from_json(const Json& json, LaunchDescription& launch) { decode_member(json, launch); }
void to_json(Json& json, const Birth& birth) { json = encode_member(birth); }
void from_json(const Json& json, Birth& birth) { decode_member(json, birth); }
void to_json(Json& json, const Batch& batch) { json = encode_member(batch); }
void from_json(const Json& json, Batch& batch) { decode_member(json, batch); }

}  // namespace ptxstep
