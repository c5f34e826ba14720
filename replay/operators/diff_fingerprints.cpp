#include "replay/operators/diff_fingerprints.hpp"

#include <cmath>
#include <deque>
#include <set>

#include "base/text.hpp"
#include "replay/operators/operator_kinds.hpp"
#include "snapshot/model/kernel_name.hpp"
#include "snapshot/model/tensor_layout.hpp"

namespace ptxstep {
namespace {

/// The report keeps about one step of a large model before the first difference, and one after.
constexpr std::size_t max_operators_reported = 4096;
/// Past this many fingerprints that wait for a partner, the two runs have gone different ways.
constexpr std::size_t max_waiting_fingerprints = 4'000'000;

/// One snapshot's fingerprints, in order.
class Side {
 public:
  Side(const Snapshot& snapshot, std::map<std::string, std::size_t>& numbers)
      : snapshot_(snapshot), operators_(snapshot.fingerprinted_operators()) {
    for (const FingerprintedOperator& each : operators_) {
      std::vector<std::size_t>& keys = keys_.emplace_back();
      for (const Tensor& tensor : each.op.tensors) {
        keys.push_back(
            numbers.try_emplace(fingerprint_key(each.op, tensor), numbers.size()).first->second);
        own_keys_.insert(keys.back());
      }
    }
  }

  std::optional<Fingerprint> next() {
    while (place_ == batch_.size() && next_batch_ < snapshot_.fingerprint_batches()) {
      batch_ = snapshot_.fingerprints(next_batch_++);
      place_ = 0;
    }
    if (place_ == batch_.size()) {
      return std::nullopt;
    }
    const Fingerprint& found = batch_[place_++];
    if (found.op >= keys_.size() || found.tensor >= keys_[found.op].size()) {
      throw InputError("{}: the snapshot is corrupt: a fingerprint has no operator or tensor",
                       snapshot_.name());
    }
    return found;
  }

  std::size_t key_of(const Fingerprint& each) const { return keys_[each.op][each.tensor]; }
  bool has_key(std::size_t key) const { return own_keys_.contains(key); }
  const FingerprintedOperator& operator_of(const Fingerprint& each) const {
    return operators_[each.op];
  }
  const Tensor& tensor_of(const Fingerprint& each) const {
    return operator_of(each).op.tensors[each.tensor];
  }

  void count_unpaired(const Fingerprint& each) {
    ++unpaired_;
    unpaired_names_.insert(operator_of(each).op.site.name);
  }
  std::uint64_t unpaired() const { return unpaired_; }
  std::string describe_unpaired() const {
    return fmt::format("{} of {} had no partner, and {} not compared: those of {}",
                       counted(unpaired_, "output"), snapshot_.name(),
                       unpaired_ == 1 ? "was" : "were",
                       join_at_most({unpaired_names_.begin(), unpaired_names_.end()}, ", ", 6));
  }

 private:
  const Snapshot& snapshot_;
  std::vector<FingerprintedOperator> operators_;
  std::vector<std::vector<std::size_t>> keys_;
  std::set<std::size_t> own_keys_;
  std::vector<Fingerprint> batch_;
  std::size_t place_ = 0;
  std::size_t next_batch_ = 0;
  std::uint64_t unpaired_ = 0;
  std::set<std::string> unpaired_names_;
};

struct Pair {
  Fingerprint a;
  Fingerprint b;

  double norm() const { return std::sqrt(std::max(a.sum_of_squares, b.sum_of_squares)); }
  /// Infinite if either side is not finite.
  double error() const {
    const double difference = std::abs(double{a.projection} - b.projection);
    return std::isfinite(difference) ? difference : HUGE_VAL;
  }
  /// A sum of squares overflows long before the values do, and then gives no scale.
  double relative_error() const {
    return std::isfinite(error()) && std::isfinite(norm()) ? error() / norm() : HUGE_VAL;
  }
};

std::vector<std::string> kernel_names(const FingerprintedOperator& step) {
  std::vector<std::string> names;
  std::ranges::transform(step.kernels, std::back_inserter(names), display_name);
  return names;
}

class FingerprintDiff {
 public:
  FingerprintDiff(const Snapshot& a, const Snapshot& b, double rtol)
      : a_(a, key_numbers_), b_(b, key_numbers_), rtol_(rtol) {
    report_ = {.side_a = a.name(), .side_b = b.name(), .is_by_operator = true};
    for (const Snapshot* snapshot : {&a, &b}) {
      std::ranges::copy(snapshot->notes(), std::back_inserter(report_.problems));
      if (!snapshot->is_finished()) {
        report_.problems.push_back(snapshot->name() + " is unfinished");
      }
    }
  }

  Report run() {
    while (const std::optional<Pair> pair = next_pair()) {
      if (first_ && is_new_call(*pair) && (pair->a.op == first_->a.op || is_full())) {
        break;
      }
      add(*pair);
    }
    for (const Side* side : {&a_, &b_}) {
      if (side->unpaired() != 0) {
        (first_ ? report_.notes : report_.problems).push_back(side->describe_unpaired());
      }
    }
    report_.notes.push_back(
        fmt::format("{} compared by digest{}; errors are estimated, from one projection of each",
                    counted(compared_, "output was", "outputs were"),
                    first_ ? ", up to one step past the first difference" : ""));
    report_.launches = {calls_.begin(), calls_.end()};
    return std::move(report_);
  }

 private:
  /// The n-th output with some key is paired with the other side's n-th.
  std::optional<Pair> next_pair() {
    while (const std::optional<Fingerprint> own = a_.next()) {
      const std::optional<Fingerprint> other = partner_for(a_.key_of(*own));
      if (other && have_same_layout(a_.tensor_of(*own), b_.tensor_of(*other))) {
        return Pair{*own, *other};
      }
      a_.count_unpaired(*own);
      if (other) {
        b_.count_unpaired(*other);
      }
    }
    while (const std::optional<Fingerprint> other = b_.next()) {
      b_.count_unpaired(*other);
    }
    for (const auto& [key, queue] : std::exchange(waiting_, {})) {
      std::ranges::for_each(queue, [&](const Fingerprint& each) { b_.count_unpaired(each); });
    }
    return std::nullopt;
  }

  std::optional<Fingerprint> partner_for(std::size_t key) {
    std::deque<Fingerprint>& queue = waiting_[key];
    while (b_.has_key(key) && queue.empty() && waiting_count_ < max_waiting_fingerprints) {
      const std::optional<Fingerprint> read = b_.next();
      if (!read) {
        break;
      }
      if (a_.has_key(b_.key_of(*read))) {
        waiting_[b_.key_of(*read)].push_back(*read);
        ++waiting_count_;
      } else {
        b_.count_unpaired(*read);
      }
    }
    if (queue.empty()) {
      return std::nullopt;
    }
    const Fingerprint partner = queue.front();
    queue.pop_front();
    --waiting_count_;
    return partner;
  }

  bool is_new_call(const Pair& pair) const {
    return !last_ || pair.a.op != last_->op || pair.a.first_launch != last_->first_launch ||
           pair.a.tensor == last_->tensor;
  }
  bool is_full() const { return calls_.size() >= 2 * max_operators_reported; }

  void add(const Pair& pair) {
    ++compared_;
    if (is_new_call(pair)) {
      if (!first_ && calls_.size() == max_operators_reported) {
        calls_.pop_front();
      }
      const FingerprintedOperator& own = a_.operator_of(pair.a);
      calls_.push_back({.launch = pair.a.launches != 0 ? pair.a.first_launch : next_launch_,
                        .is_before_launch = pair.a.launches == 0,
                        .kernel = own.op.site.name,
                        .verdict = Verdict::Same,
                        .site = own.op.site});
    }
    last_ = pair.a;
    if (pair.a.launches != 0) {
      next_launch_ = pair.a.first_launch + pair.a.launches;
    }
    if (pair.a.digest != pair.b.digest) {
      add_difference(calls_.back(), pair);
    }
  }

  void add_difference(LaunchReport& call, const Pair& pair) {
    if (!call.operators) {
      call.other_launch = pair.b.launches != 0 ? std::optional(pair.b.first_launch) : std::nullopt;
      call.operators = {.kernels = kernel_names(a_.operator_of(pair.a)),
                        .other_kernels = kernel_names(b_.operator_of(pair.b)),
                        .other_site = b_.operator_of(pair.b).op.site,
                        .estimate = ErrorEstimate{.launches = {pair.a.launches, pair.b.launches}}};
    }
    ErrorEstimate& estimate = call.operators->estimate.value();
    estimate.absolute = std::max(estimate.absolute, pair.error());
    estimate.relative = std::max(estimate.relative, pair.relative_error());
    const Tensor& tensor = a_.tensor_of(pair.a);
    if (rtol_ > 0 && !is_integer(tensor.type) && pair.relative_error() <= rtol_) {
      call.verdict = call.verdict == Verdict::Same ? Verdict::WithinTolerance : call.verdict;
      has_tolerated_ = true;
      return;
    }
    call.verdict = Verdict::Differs;
    if (!first_) {
      first_ = pair;
      report_.first_cause = call.launch;
      call.operators->explanation = explain(call.site, *call.operators);
      call.add({.kind = FindingKind::Difference,
                .message = fmt::format(
                    "{} ({}) differs by about {:.1e} of its norm; the greatest magnitudes are {:g} "
                    "and {:g}",
                    tensor.name, describe_shape(tensor), pair.relative_error(),
                    pair.a.greatest_magnitude, pair.b.greatest_magnitude),
                .tensor = TensorElement{tensor.name, tensor.type, tensor.shape}});
    }
  }

  std::string explain(const OperatorSite& site, const OperatorPair& pair) const {
    if (is_collective(site)) {
      return "it is a collective, so another rank's data differs, or the order in which it was "
             "added";
    }
    if (pair.kernels.empty()) {
      return "it only copies, so the data that it was given differs";
    }
    if (a_.unpaired() + b_.unpaired() != 0 || has_tolerated_) {
      return "earlier outputs were not compared or not equal, so its inputs may differ";
    }
    return pair.kernels != pair.other_kernels
               ? "every earlier output is the same, and the two sides ran different kernels"
               : "every earlier output is the same, and so are the kernels: suspect atomics, a "
                 "race, "
                 "a scalar argument or a random seed";
  }

  std::map<std::string, std::size_t> key_numbers_;
  Side a_;
  Side b_;
  double rtol_;
  Report report_;
  std::map<std::size_t, std::deque<Fingerprint>> waiting_;  ///< The second side's, by key.
  std::size_t waiting_count_ = 0;
  std::deque<LaunchReport> calls_;
  std::optional<Fingerprint> last_;
  std::optional<Pair> first_;  ///< The first to differ.
  bool has_tolerated_ = false;
  std::uint64_t compared_ = 0;
  std::uint64_t next_launch_ = 0;
};

}  // namespace

std::string fingerprint_key(const Operator& step, const Tensor& tensor) {
  const auto text = [](const std::optional<HostLine>& line) { return line ? line->text : ""; };
  return join({step.site.name, step.site.module, text(step.site.host), text(step.site.forward),
               tensor.argument},
              "\n");
}

Report diff_fingerprints(const Snapshot& a, const Snapshot& b, double rtol) {
  for (const Snapshot* snapshot : {&a, &b}) {
    if (snapshot->fingerprint_batches() == 0) {
      throw InputError(
          "{}: it has no fingerprints to compare; record it with `capture --fingerprint`",
          snapshot->name());
    }
  }
  return FingerprintDiff(a, b, rtol).run();
}

}  // namespace ptxstep
