#pragma once

#include <tuple>

#include "check/core/context.hpp"

namespace ptxstep::ptx {

/// A checker is made from a Context, and has a function `on` for each kind of event that it wants.
template <typename Checker, typename Event>
concept Consumes = requires(Checker& checker, const Event& event) { checker.on(event); };

/// Hands each event to the checkers that want it, in order. The calls are direct, since there is an
/// event for every instruction.
template <typename... Checkers>
class CheckerSet {
 public:
  explicit CheckerSet(CheckedLaunch launch)
      : context_(std::move(launch)), checkers_(context_for<Checkers>()...) {}

  template <typename Event>
  [[gnu::always_inline]] void on(const Event& event) {
    offer(context_, event);
    (offer(get<Checkers>(), event), ...);
  }

  Context& context() { return context_; }
  template <typename Checker>
  Checker& get() {
    return std::get<Checker>(checkers_);
  }

 private:
  template <typename Checker>
  Context& context_for() {
    return context_;
  }

  template <typename Checker, typename Event>
  [[gnu::always_inline]] static void offer(Checker& checker, const Event& event) {
    if constexpr (Consumes<Checker, Event>) {
      checker.on(event);
    }
  }

  Context context_;
  std::tuple<Checkers...> checkers_;
};

}  // namespace ptxstep::ptx
