#include "ptx/exec/machine/common_handlers.hpp"

#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/math/half_lanes.hpp"
#include "ptx/exec/math/lanes.hpp"

namespace ptxstep::ptx {
namespace {

template <LaneMask (*Function)(LaneMask)>
void map_predicate(const Op& op, Warp& warp, LaneMask lanes) {
  warp.set_predicate(op.slots[0], lanes, Function(warp.predicate(op.slots[1])));
}

template <LaneMask (*Function)(LaneMask, LaneMask)>
void combine_predicates(const Op& op, Warp& warp, LaneMask lanes) {
  warp.set_predicate(op.slots[0], lanes,
                     Function(warp.predicate(op.slots[1]), warp.predicate(op.slots[2])));
}

}  // namespace

Handler move_handler(Type type) {
  if (type == Type::Pred) {
    return map_predicate<math::resize<LaneMask, LaneMask>>;
  }
  return by_lane_width(type, []<typename T>(T) { return lanewise<math::resize<T, T>>(); });
}

Handler resize_handler(Type to, Type from) {
  // The result is extended to fill its lane, as its register may be wider than its type.
  return by_any_integer_type(from, [&]<typename From>(From) {
    return by_lane_width(to, []<typename To>(To) { return lanewise<math::resize<To, From>>(); });
  });
}

Handler select_handler(Type type) {
  return by_lane_width(type, []<typename T>(T) { return lanewise<math::select<T>>(); });
}

Handler add_handler(Type type) {
  return by_lane_width(type, []<typename T>(T) { return lanewise<math::add<T>>(); });
}

Handler not_handler(Type type) {
  if (type == Type::Pred) {
    return map_predicate<math::bit_not<LaneMask>>;
  }
  return by_lane_width(type, []<typename T>(T) { return lanewise<math::bit_not<T>>(); });
}

Handler and_handler(Type type) {
  if (type == Type::Pred) {
    return combine_predicates<math::bit_and<LaneMask>>;
  }
  return by_lane_width(type, []<typename T>(T) { return lanewise<math::bit_and<T>>(); });
}

Handler or_handler(Type type) {
  if (type == Type::Pred) {
    return combine_predicates<math::bit_or<LaneMask>>;
  }
  return by_lane_width(type, []<typename T>(T) { return lanewise<math::bit_or<T>>(); });
}

Handler xor_handler(Type type) {
  if (type == Type::Pred) {
    return combine_predicates<math::bit_xor<LaneMask>>;
  }
  return by_lane_width(type, []<typename T>(T) { return lanewise<math::bit_xor<T>>(); });
}

Handler equal_handler(Type type) {
  if (width_of(type) == 2) {
    return lanewise<math::equal<std::uint16_t>>();
  }
  return by_lane_width(type, []<typename T>(T) { return lanewise<math::equal<T>>(); });
}

Handler flush_handler() { return lanewise<math::flushed_single>(); }

Handler widen_half_handler(Type type) {
  return math::unpacked(type) == Type::F16 ? lanewise<math::Half::widen>()
                                           : lanewise<math::BrainHalf::widen>();
}

void do_nothing(const Op& /*op*/, Warp& /*warp*/, LaneMask /*lanes*/) {}

}  // namespace ptxstep::ptx
