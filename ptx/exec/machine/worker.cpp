#include "ptx/exec/machine/worker.hpp"

#include <algorithm>
#include <cfenv>

#include "base/text.hpp"
#include "ptx/exec/machine/grid.hpp"
#include "ptx/exec/machine/waiters.hpp"
#include "ptx/exec/machine/warp_scheduler.hpp"

namespace ptxstep::ptx {

ClusterQueue::ClusterQueue(const ThreadPlace& place, const std::vector<Dim3>& blocks) {
  const Dim3& size = place.cluster_size;
  const std::uint64_t columns = place.grid_size.x / size.x;
  const std::uint64_t rows = place.grid_size.y / size.y;
  for (const Dim3& block : blocks) {
    chosen_.push_back(block.x / size.x + columns * (block.y / size.y + rows * (block.z / size.z)));
  }
  std::ranges::sort(chosen_);
  chosen_.erase(std::ranges::unique(chosen_).begin(), chosen_.end());
  size_ = blocks.empty() ? place.grid_size.volume() / size.volume() : chosen_.size();
}

void ClusterQueue::skip_to(std::uint64_t number) {
  next_ =
      chosen_.empty()
          ? number
          : static_cast<std::uint64_t>(std::ranges::lower_bound(chosen_, number) - chosen_.begin());
}

void Worker::run() {
  // The host program may have asked for another rounding, or for subnormals to be flushed.
  std::fenv_t environment;
  std::fegetenv(&environment);
  std::fesetenv(FE_DFL_ENV);
  try {
    run_clusters();
  } catch (const Fault& caught) {
    fault = caught;
    stop_.raise();
  } catch (...) {
    error = std::current_exception();
    stop_.raise();
  }
  std::fesetenv(&environment);
}

/// A seeded schedule keeps several clusters going. They still start in order, as on a GPU, since
/// correct code relies on that.
std::vector<std::list<Cluster>::iterator> Worker::next_turns() {
  constexpr std::size_t side_by_side = 8;
  while (resident_.size() < (launch_.random != nullptr ? side_by_side : 1) && admit()) {
  }
  std::vector<std::list<Cluster>::iterator> turns;
  for (auto cluster = resident_.begin(); cluster != resident_.end(); ++cluster) {
    turns.push_back(cluster);
  }
  if (launch_.random != nullptr) {
    launch_.random->shuffle(turns);
  }
  return turns;
}

/// Clusters run one after another. More start only while all resident ones seem to be waiting.
void Worker::run_clusters() {
  std::size_t stalls = 0;
  for (auto turns = next_turns(); !turns.empty(); turns = next_turns()) {
    bool has_progressed = false;
    for (const auto cluster : turns) {
      const Cluster::Status status = cluster->run(stop_);
      has_progressed = cluster->take_progress() || has_progressed;
      stalls += status == Cluster::Status::Stalled ? 1 : 0;
      if (status == Cluster::Status::Stopped) {
        const double seconds = options_.timeout_seconds.value_or(0);
        unfinished.emplace(resident_.front().number(),
                           hang(fmt::format("still running after {:g} s", seconds)));
        return;
      }
      if (status == Cluster::Status::Finished) {
        if (const ByteRange& left = cluster->state().cancellable; !left.is_empty()) {
          not_cancelled_.push_back(left);
        }
        spare_.splice(spare_.begin(), resident_, cluster);
        has_progressed = true;
        stalls = 0;
      }
    }
    idle_rounds_ = has_progressed ? 0 : idle_rounds_;
    if (stalls < turns.size()) {
      continue;
    }
    stalls = 0;
    while (resident_.size() < 2 * turns.size() && admit()) {
    }
    if (resident_.size() == turns.size() && !has_progressed) {
      watch_for_endless_polling();
    }
  }
}

bool Worker::admit() {
  const ThreadPlace& place = launch_.place;
  const std::uint64_t maximum = divide_up(
      max_resident_blocks(*launch_.kernel->model, place.block_size, place.multiprocessors),
      place.cluster_size.volume());
  if (!resident_.empty() && resident_.size() >= std::min(maximum, room())) {
    return false;
  }
  const std::optional<ByteRange> numbers = take_clusters();
  if (!numbers) {
    return false;
  }
  if (spare_.empty()) {
    spare_.emplace_back(launch_, tally);
  }
  resident_.splice(resident_.end(), spare_, spare_.begin());
  resident_.back().start(numbers->begin, {numbers->begin + 1, numbers->end});
  return true;
}

/// Returns the number of the next cluster to start, followed by those that it may cancel. Giving
/// each a few tries both the code that takes over another's work, and the code that gets none.
std::optional<ByteRange> Worker::take_clusters() {
  constexpr std::uint64_t clusters_in_group = 4;
  if (!not_cancelled_.empty()) {
    const ByteRange numbers = not_cancelled_.back();
    not_cancelled_.pop_back();
    return numbers;
  }
  const bool may_cancel = launch_.kernel->cancels_clusters && options_.blocks.empty();
  const std::uint64_t count = may_cancel ? clusters_in_group : 1;
  if (next_place_ == end_of_batch_) {
    next_place_ = queue_.take(batch_ * count);
    end_of_batch_ = next_place_ + batch_ * count;
  }
  if (next_place_ >= queue_.size()) {
    return std::nullopt;
  }
  const std::uint64_t place = std::exchange(next_place_, next_place_ + count);
  const std::uint64_t first = queue_.number_at(place);
  return ByteRange{first, first + std::min(count, queue_.size() - place)};
}

/// How many clusters fit in the host memory set aside for them.
std::uint64_t Worker::room() const {
  const LoweredKernel& kernel = *launch_.kernel;
  const std::uint64_t frame = kernel.functions.at(kernel.address).frame_size;
  const std::uint64_t warp = sizeof(Warp) + launch_.registers.size() + warp_size * frame;
  const std::uint64_t warps = divide_up(launch_.place.block_size.volume(), warp_size);
  const std::uint64_t block = warps * warp + launch_.shared_end + launch_.tensor_memory().size();
  return std::max<std::uint64_t>(gib / (block * launch_.place.cluster_size.volume()), 1);
}

/// If the clusters' state repeats while memory is unchanged, they will loop for ever. A loop that
/// counts its polls never repeats, so an observed or seeded launch also has a limit on idle rounds.
void Worker::watch_for_endless_polling() {
  constexpr std::uint64_t max_observed_rounds = 4096;
  ++idle_rounds_;
  // Under a seed the order of turns is part of the state, and never repeats.
  if (launch_.random == nullptr && idle_rounds_ >= 4) {
    DigestBuilder builder;
    for (const Cluster& cluster : resident_) {
      const Digest digest = cluster.state_digest();
      builder.add(std::as_bytes(std::span(&digest, 1)));
    }
    const Digest state = builder.finish();
    if (idle_rounds_ > 4 && state == remembered_state_) {
      throw Fault(hang("it polls for ever"));
    }
    remembered_state_ = std::has_single_bit(idle_rounds_) ? state : remembered_state_;
  }
  if ((launch_.observer != nullptr || launch_.random != nullptr) &&
      idle_rounds_ == max_observed_rounds) {
    throw Fault(hang("it has polled a million times while nothing changed"));
  }
}

Finding Worker::hang(std::string_view how_it_is_known) {
  if (!queue_.is_empty() && resident_.size() > 1 && resident_.size() == room()) {
    throw UnsupportedError(
        "{}: the blocks of this launch wait for one another, and the CPU has room for only {}",
        launch_.kernel->file_name, room());
  }
  if (!options_.blocks.empty() && idle_rounds_ != 0) {
    throw UnsupportedError("{}: the chosen blocks are polling, perhaps for one that was left out",
                           launch_.kernel->file_name);
  }
  std::vector<ClusterState*> clusters;
  for (Cluster& cluster : resident_) {
    clusters.push_back(&cluster.state());
  }
  return describe_hang(clusters, how_it_is_known);
}

}  // namespace ptxstep::ptx
