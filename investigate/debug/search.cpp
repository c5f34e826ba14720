#include "investigate/debug/search.hpp"

#include <chrono>
#include <deque>
#include <utility>

#include "investigate/debug/symbols.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::debug {
namespace {

using SearchEnd = SearchResult::End;

/// Returns the generic address that an access's offsets are relative to, or nothing if the access
/// is to another block's shared memory or another thread's local memory.
std::optional<std::uint64_t> origin_of(const ptx::Accesses& accesses, const Watched& watched,
                                       const Event& event) {
  if (accesses.event.is_global()) {
    return accesses.event.buffer;
  }
  if (accesses.owner != nullptr && accesses.owner->position == watched.owner.block) {
    return ptx::shared_window;
  }
  if (accesses.event.access.space == ptx::Space::Local && event.is_in_warp_of(watched.owner) &&
      (accesses.event.step.lanes >> watched.owner.lane() & 1U) != 0) {
    return ptx::local_window;
  }
  return std::nullopt;
}

/// Finds the hits of a query as a launch runs.
class HitFinder : public Listener {
 public:
  HitFinder(const Timeline& timeline, const Query& query, const Waiter& waiter)
      : timeline_(timeline), query_(query), waiter_(waiter) {
    sites_.resize(timeline.code().instructions().size());
    for (StopPoint* point : query.points) {
      for (const BreakSite& site : point->sites) {
        sites_[site.instruction].emplace_back(point, site.level);
      }
      if (point->kind != StopPoint::Kind::Break) {
        (point->watched.source != nullptr ? register_watches_ : memory_watches_).push_back(point);
      }
    }
  }

  std::optional<SearchEnd> cut_short() const { return cut_short_; }

 protected:
  virtual void report(Hit hit) = 0;

  const Query& query() const { return query_; }

  bool must_give_up(const Event& event) {
    constexpr Time steps_between_looks = 4096;
    if (event.time % steps_between_looks != steps_between_looks - 1) {
      return false;
    }
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start_;
    if (waiter_.interrupt != nullptr && waiter_.interrupt->exchange(false)) {
      cut_short_ = SearchEnd::Interrupted;
    } else if (waiter_.timeout_seconds > 0 && taken.count() > waiter_.timeout_seconds) {
      cut_short_ = SearchEnd::TimedOut;
    }
    return cut_short_.has_value();
  }

  void look_for_stops(const Event& event) {
    if (query_.goal && event.includes(query_.thread) &&
        query_.goal(ThreadView(timeline_, query_.thread.lane()))) {
      report({.time = event.time, .instruction = event.instruction, .thread = query_.thread});
    }
    for (const auto& [point, level] : sites_[event.instruction]) {
      Hit hit{.point = point, .lanes = event.lanes, .level = level};
      if (applies(hit, event)) {
        report(std::move(hit));
      }
    }
  }

  void before(const Event& event) override {
    for (StopPoint* point : register_watches_) {
      const Watched& watched = point->watched;
      if (event.includes(watched.owner) && (event.enabled >> watched.owner.lane() & 1U) != 0 &&
          std::ranges::count(timeline_.code().at(event.instruction).writes,
                             watched.source->number) != 0) {
        const Hit hit{
            .point = point,
            .lanes = 1U << watched.owner.lane(),
            .is_write = true,
            .before = value_of(*watched.source, ThreadView(timeline_, watched.owner.lane()))};
        pending_hits_.push_back({hit});
      }
    }
  }

  /// Reports the pending watchpoint hits. Call this after the instruction's last part has run.
  void finish_instruction() {
    if (pending_hits_.empty()) {
      return;
    }
    for (PendingHit& touch : std::exchange(pending_hits_, {})) {
      if (touch.applies) {
        report(std::move(touch.hit));
      }
    }
  }

 private:
  struct PendingHit {
    Hit hit;
    std::uint64_t start = 0;
    const std::byte* host = nullptr;
    Bytes old_bytes;
    bool applies = false;
  };

  void access(const Event& event, const ptx::Accesses& accesses) override {
    const ptx::AccessKind kind = accesses.event.access.kind;
    for (StopPoint* point : memory_watches_) {
      const bool is_wanted =
          point->kind == StopPoint::Kind::Read
              ? kind != ptx::AccessKind::Store
              : kind != ptx::AccessKind::Load || point->kind == StopPoint::Kind::Access;
      const auto origin = origin_of(accesses, point->watched, event);
      if (is_wanted && origin &&
          point->watched.range.overlaps(
              {*origin + accesses.event.range.begin, *origin + accesses.event.range.end})) {
        note_lanes(*point, accesses, *origin);
      }
    }
  }

  void note_lanes(StopPoint& point, const ptx::Accesses& accesses, std::uint64_t origin) {
    const ByteRange& range = point.watched.range;
    for (const unsigned lane : ptx::Lanes(accesses.event.step.lanes)) {
      const std::uint64_t start = origin + accesses.event.offset(lane);
      const ByteRange common{std::max(start, range.begin),
                             std::min(start + accesses.event.length, range.end)};
      if (common.is_empty()) {
        continue;
      }
      const auto same = std::ranges::find_if(pending_hits_, [&](const PendingHit& touch) {
        return touch.hit.point == &point && touch.start == common.begin;
      });
      if (same != pending_hits_.end()) {
        same->hit.lanes |= 1U << lane;
        continue;
      }
      const std::byte* host = accesses.event.contents + (common.begin - origin);
      pending_hits_.push_back({{.point = &point,
                                .lanes = 1U << lane,
                                .is_write = accesses.event.access.kind != ptx::AccessKind::Load},
                               common.begin,
                               host,
                               Bytes(host, host + common.size())});
    }
  }

  void after(const Event& event) override {
    for (PendingHit& touch : pending_hits_) {
      Hit& hit = touch.hit;
      if (touch.applies) {
        continue;
      }
      bool has_changed = false;
      if (touch.host == nullptr) {
        hit.after = value_of(*hit.point->watched.source,
                             ThreadView(timeline_, hit.point->watched.owner.lane()));
        has_changed = hit.after.bits != hit.before.bits || hit.after.kind != hit.before.kind;
      } else {
        has_changed = read_element(touch);
      }
      touch.applies =
          (has_changed || hit.point->kind != StopPoint::Kind::Change) && applies(hit, event);
    }
  }

  /// Fills in the hit from the first element that the access changed, or else from its first
  /// element. Returns whether anything changed.
  bool read_element(PendingHit& touch) const {
    Hit& hit = touch.hit;
    const Watched& watched = hit.point->watched;
    const ElementType type = size_of(watched.type) > 8 ? ElementType::F64 : watched.type;
    const auto differing =
        std::mismatch(touch.old_bytes.begin(), touch.old_bytes.end(), touch.host).first;
    const bool has_changed = differing != touch.old_bytes.end();
    const std::uint64_t start = touch.start;
    const std::uint64_t byte = start + (has_changed ? differing - touch.old_bytes.begin() : 0);
    const std::uint64_t element = byte - (byte - watched.range.begin) % size_of(type);
    const auto first_lane = ThreadView(timeline_, ptx::first_lane(hit.lanes));
    const bool is_shared = ptx::space_at(element) == ptx::Space::Shared;
    hit.after = loaded({.kind = Value::Kind::Element, .type = type, .bits = element},
                       is_shared ? ThreadView(timeline_, watched.owner) : first_lane);
    hit.before = hit.after;
    hit.address = element;
    const auto old = std::as_writable_bytes(std::span(&hit.before.bits, 1));
    for (std::uint64_t i = 0; i < size_of(type); ++i) {
      if (element + i - start < touch.old_bytes.size()) {
        old[i] = touch.old_bytes[element + i - start];
      }
    }
    return has_changed;
  }

  /// Narrows a hit to the lanes that its point and the query allow. Returns false if none remain.
  bool applies(Hit& hit, const Event& event) const {
    const StopPoint& point = *hit.point;
    ptx::LaneMask lanes = hit.lanes;
    const auto keep_only = [&](const ThreadId& thread) {
      lanes &= event.is_in_warp_of(thread) ? 1U << thread.lane() : 0;
    };
    if (query_.is_for_thread_alone) {
      keep_only(query_.thread);
    }
    if (point.thread) {
      keep_only({event.lane_zero.block, *point.thread});
    }
    if (lanes == 0 || point.block.value_or(event.lane_zero.block) != event.lane_zero.block) {
      return false;
    }
    lanes = point.condition ? lanes_that_meet(point.condition, lanes, event, hit.problem) : lanes;
    if (lanes == 0) {
      return false;
    }
    const bool has_own =
        event.is_in_warp_of(query_.thread) && (lanes >> query_.thread.lane() & 1U) != 0;
    hit.time = event.time;
    hit.instruction = event.instruction;
    hit.lanes = lanes;
    hit.thread = has_own ? query_.thread : event.lane_zero.in_lane(ptx::first_lane(lanes));
    return true;
  }

  ptx::LaneMask lanes_that_meet(const Expression& condition, ptx::LaneMask lanes,
                                const Event& event, std::string& problem) const {
    ptx::LaneMask meeting = 0;
    for (const unsigned lane : ptx::Lanes(lanes)) {
      const Scope scope{ThreadView(timeline_, lane), event.instruction};
      try {
        meeting |= is_true(evaluate(condition, scope)) ? 1U << lane : 0;
      } catch (const InputError& error) {
        problem = error.what();
        return 1U << lane;
      }
      if (!scope.depends_on_lane) {
        return meeting != 0 ? lanes : 0;
      }
    }
    return meeting;
  }

  const Timeline& timeline_;
  const Query& query_;
  const Waiter& waiter_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::optional<SearchEnd> cut_short_;
  std::vector<std::vector<std::pair<StopPoint*, std::size_t>>> sites_;  // By instruction.
  std::vector<StopPoint*> register_watches_;
  std::vector<StopPoint*> memory_watches_;
  std::vector<PendingHit> pending_hits_;
};

class ForwardFinder final : public HitFinder {
 public:
  ForwardFinder(const Timeline& timeline, const Query& query, const Waiter& waiter)
      : HitFinder(timeline, query, waiter), print_(waiter.print), times_left_(query.times) {}

  bool pauses_at(const Event& event) override {
    finish_instruction();
    look_for_stops(event);
    if (query().is_for_thread_alone) {
      warp_ = event.is_in_warp_of(query().thread) ? event.warp : warp_;
      has_exited = warp_ != nullptr && ((warp_->live >> query().thread.lane() & 1U) == 0 ||
                                        warp_->block->position != query().thread.block);
    }
    return !hits.empty() || has_exited || must_give_up(event);
  }

  void before(const Event& event) override {
    warp_ = event.is_in_warp_of(query().thread) ? event.warp : warp_;
    HitFinder::before(event);
  }

  void print(std::string_view text) override {
    if (print_) {
      print_(text);
    }
  }

  using HitFinder::finish_instruction;

  std::vector<Hit> hits;
  bool has_exited = false;

 private:
  void report(Hit hit) override {
    if (hit.point == nullptr) {
      if (--times_left_ == 0) {
        hits.push_back(std::move(hit));
      }
      return;
    }
    // An instruction counts once, however many of its lanes hit the point.
    if (const auto [last, is_new] = counted_at_.try_emplace(hit.point, hit.time);
        !is_new && std::exchange(last->second, hit.time) == hit.time) {
      return;
    }
    ++hit.point->hits;
    if (hit.point->hits_to_ignore != 0 && hit.problem.empty()) {
      --hit.point->hits_to_ignore;
    } else {
      hits.push_back(std::move(hit));
    }
  }

  std::function<void(std::string_view)> print_;
  std::uint64_t times_left_;
  std::map<const StopPoint*, Time> counted_at_;
  const ptx::Warp* warp_ = nullptr;
};

/// Keeps the last `max_hits` hits before the time `end`.
class BackwardFinder final : public HitFinder {
 public:
  using HitFinder::HitFinder;

  bool pauses_at(const Event& event) override {
    finish_instruction();
    return event.time >= end || must_give_up(event);
  }

  void before(const Event& event) override {
    look_for_stops(event);
    HitFinder::before(event);
  }

  using HitFinder::finish_instruction;

  Time end = 0;
  std::uint64_t max_hits = 1;
  std::deque<Hit> hits;

 private:
  void report(Hit hit) override {
    if (hits.empty() || hits.back().time != hit.time || hits.back().point != hit.point) {
      hits.push_back(std::move(hit));
    }
    if (hits.size() > max_hits) {
      hits.pop_front();
    }
  }
};

}  // namespace

SearchResult search_forwards(Timeline& timeline, const Query& query, const Waiter& waiter) {
  ForwardFinder finder(timeline, query, waiter);
  if (!query.includes_now || timeline.has_finished() || !finder.pauses_at(timeline.event())) {
    if (auto failure = timeline.advance(finder)) {
      return {.end = SearchEnd::Failed, .failure = std::move(*failure)};
    }
    finder.finish_instruction();
  }
  if (!finder.hits.empty()) {
    return {.hits = std::move(finder.hits)};
  }
  if (timeline.has_finished()) {
    return {.end = SearchEnd::Finished};
  }
  return {.end = finder.cut_short().value_or(SearchEnd::Exited)};
}

SearchResult search_backwards(Timeline& timeline, const Query& query, const Waiter& waiter) {
  constexpr std::uint64_t max_kept_hits = 100'000;
  BackwardFinder finder(timeline, query, waiter);
  std::uint64_t times_left = query.times;
  for (finder.end = timeline.now(); finder.end > query.earliest;) {
    std::uint64_t wanted = times_left;
    for (const StopPoint* point : query.points) {
      wanted += std::min(point->hits_to_ignore, max_kept_hits);
    }
    finder.max_hits = std::min(wanted, max_kept_hits);
    const Time start = timeline.checkpoint_for(finder.end - 1);
    timeline.seek(start);
    timeline.advance(finder, false);
    finder.finish_instruction();
    if (finder.cut_short()) {
      return {.end = *finder.cut_short()};
    }
    finder.end = finder.hits.size() == finder.max_hits ? finder.hits.front().time : start;
    for (; !finder.hits.empty(); finder.hits.pop_back()) {
      const Hit& hit = finder.hits.back();
      if (hit.point != nullptr && hit.point->hits_to_ignore != 0) {
        --hit.point->hits_to_ignore;
      } else if (hit.point != nullptr || --times_left == 0) {
        return {.hits = {hit}};
      }
    }
  }
  return {.end = SearchEnd::NoHistory};
}

}  // namespace ptxstep::debug
