#pragma once

#include <algorithm>
#include <functional>
#include <set>

#include "investigate/step/alignment.hpp"
#include "investigate/step/pairing.hpp"

namespace ptxstep {

/// Walks back from differing outputs, through registers, lanes, memory and branches, to the steps
/// at which the differences start. Steps that do not reach those outputs are never visited.
class Walk {
 public:
  /// `has_race` returns whether the checkers find a race. It is called only when needed.
  Walk(Pairing& sides, std::function<bool()> has_race)
      : sides_(sides), has_race_(std::move(has_race)) {}

  /// Starts from the first `maximum` differing outputs that the thread stores to on either side.
  void start_from_thread(std::uint64_t thread, std::size_t maximum);
  /// Starts from a byte of global memory, given by its address on the first side.
  void start_from_output(std::uint64_t address);
  /// Starts from the data that the thread's block passes to instructions with untraced stores.
  void start_from_hidden_stores(std::uint64_t thread);
  /// Starts from an event that faults on `side` but not on the other side.
  void start_from_fault(const Timeline& side, EventRef at);

  /// Returns the divergences, the likeliest first. Stops `visits_left` steps after the first cause
  /// is found: where everything differs, the first causes are as good as any.
  std::vector<Divergence> finish(std::size_t visits_left = 200'000);
  /// The first output that the walk started from, as a location on the first side.
  const std::optional<Location>& symptom() const { return symptom_; }

 private:
  struct Context {
    std::optional<std::uint32_t> branch_line;
    bool is_address = false;
    bool line_is_close = false;
  };

  struct Pair {
    ValueRef a;
    ValueRef b;
    Context context;
  };

  void enqueue(ValueRef a, ValueRef b, const Context& context);
  void add(Divergence divergence, const Context& context);
  void add(const Pair& pair, DivergenceClass kind, std::string why, Divergence::Rank rank);
  std::vector<Divergence> look_aside(const std::function<void(Walk&)>& start);
  void visit(const Pair& pair);
  bool differ(std::uint64_t thread_a, const ptx::TracedValue& a, std::uint64_t thread_b,
              const ptx::TracedValue& b) const;
  bool follow_input(const Pair& pair, std::size_t input_a, std::size_t input_b);
  bool follow_inputs(const Pair& pair);
  bool judge_both(const Pair& pair);
  void visit_computation(const Pair& pair);
  void visit_shuffle(const Pair& pair);
  void visit_collective(const Pair& pair);

  // In walk_builds.cpp.
  void visit_builds(const Pair& pair);
  bool follow_close_results(const Pair& pair, Alignment& alignment);
  bool follow_inputs_of_line(const Pair& pair);
  void cross_approximated_line(const Pair& pair, std::string why);
  void explain_builds(const Pair& pair, const Alignment& alignment, bool is_near);

  // In walk_memory.cpp.
  void visit_store(const Pair& pair);
  void visit_load(const Pair& pair);
  bool addresses_compare(const Pair& pair) const;
  bool follow_address(const Pair& pair);
  void explain_address(const Pair& pair);
  void follow_output(const Location& in_a);
  void trace_writers(const Location& in_a);
  bool follow_stores(const Provenances& a, const Provenances& b, const std::optional<Pair>& load);
  bool follow_stores_of_builds(const Provenances& a, const Provenances& b,
                               const std::optional<Pair>& load);
  void follow_shared_stores(std::uint64_t thread, std::uint32_t last_epoch, const Context& context);
  void explain_load(const Pair& pair, const Provenances& a, const Provenances& b);
  void explain_unstored_load(const Pair& pair);
  void add_order(Divergence divergence, const Timeline& side, ValueRef conflicting,
                 const Context& context);

  // In walk_atomics.cpp.
  void follow_atomics(const Provenances& a, const Provenances& b, const std::optional<Pair>& load);
  bool follow_atomic_writes(std::vector<ValueRef> a, std::vector<ValueRef> b,
                            bool compares_addresses, const Context& context);
  bool starts_from_other_inputs(const std::vector<ValueRef>& writes_of_a);

  // In walk_control.cpp.
  std::optional<Pair> moved_write(const Timeline& side, ValueRef write,
                                  const Context& context) const;
  void follow_lone_write(const Timeline& side, ValueRef write, bool compares_addresses,
                         const Context& context);
  void follow_control(const Timeline& side, EventRef at);
  void follow_paths(std::uint64_t thread);
  void follow_branches(const Timeline& side, EventRef at);
  void follow_guards(EventRef in_a, EventRef in_b);

  Pairing& sides_;
  std::function<bool()> has_race_;
  std::vector<Pair> pending_;
  std::set<std::pair<ValueRef, ValueRef>> visited_;
  std::set<std::uint64_t> compared_paths_;
  std::map<std::uint64_t, std::uint32_t> followed_epochs_;  // By block.
  std::set<std::uint64_t> watched_;
  std::set<std::uint64_t> followed_outputs_;
  /// Whether the writes to a location all pair up, keyed by each side's first write and the total.
  std::map<std::tuple<std::optional<ValueRef>, std::optional<ValueRef>, std::size_t>, bool>
      followed_atomics_;
  bool is_aside_ = false;
  std::vector<Divergence> found_;
  std::optional<Location> symptom_;
};

inline std::optional<ValueRef> first_of(const std::vector<ValueRef>& all) {
  return all.empty() ? std::nullopt : std::optional(std::ranges::min(all));
}

}  // namespace ptxstep
