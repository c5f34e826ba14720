#include "replay/diff/match_launches.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

using Identities = std::vector<LaunchIdentity>;
using Matches = std::vector<std::pair<std::size_t, std::size_t>>;

/// How far one side may run ahead of the other, beyond the difference in their lengths.
constexpr std::size_t alignment_slack = 512;
constexpr std::uint64_t max_alignment_cells = 256 * mib;

std::uint32_t pair_score(const LaunchIdentity& a, const LaunchIdentity& b) {
  if (a.kernel != b.kernel) {
    return 0;
  }
  const bool same_outputs = a.output_elements != 0 && a.output_elements == b.output_elements;
  return 4 + (a.shape == b.shape ? 1 : 0) + (a.inputs == b.inputs ? 2 : 0) + (same_outputs ? 1 : 0);
}

/// The matching with the best total score, by dynamic programming over a band around the diagonal.
class LaunchAlignment {
 public:
  LaunchAlignment(const Identities& shorter, const Identities& longer)
      : shorter_(shorter),
        longer_(longer),
        slack_(std::min(alignment_slack, shorter.size())),
        width_(longer.size() - shorter.size() + 2 * slack_ + 1) {}

  bool is_affordable() const { return shorter_.size() * width_ <= max_alignment_cells; }

  Matches solve() {
    choose_moves();
    Matches matches;
    for (std::size_t i = 0, j = 0; i < shorter_.size() && j < longer_.size();) {
      const Move move = moves_[i * width_ + j + slack_ - i];
      if (move == Move::Pair) {
        matches.emplace_back(i, j);
      }
      i += move != Move::SkipLonger ? 1 : 0;
      j += move != Move::SkipShorter ? 1 : 0;
    }
    return matches;
  }

 private:
  enum class Move : std::uint8_t { Pair, SkipLonger, SkipShorter };

  /// Works from the ends backwards, so that ties go to the earliest pairing.
  void choose_moves() {
    moves_.resize(shorter_.size() * width_);
    std::vector<std::int64_t> below(width_);
    std::vector<std::int64_t> row(width_);
    for (std::size_t i = shorter_.size(); i-- > 0; row.swap(below)) {
      for (std::size_t column = width_; column-- > 0;) {
        row[column] = 0;
        if (i + column < slack_ || i + column - slack_ >= longer_.size()) {
          continue;
        }
        const std::uint32_t score = pair_score(shorter_[i], longer_[i + column - slack_]);
        const std::array<std::int64_t, 3> totals{score == 0 ? -1 : below[column] + score,
                                                 column + 1 < width_ ? row[column + 1] : -1,
                                                 column > 0 ? below[column - 1] : -1};
        const auto* best = std::ranges::max_element(totals);
        row[column] = *best;
        moves_[i * width_ + column] = static_cast<Move>(best - totals.begin());
      }
    }
  }

  const Identities& shorter_;
  const Identities& longer_;
  std::size_t slack_;
  std::size_t width_;
  std::vector<Move> moves_;
};

/// For sequences too costly to align: pairs each launch with the next launch of the same kernel.
Matches match_greedily(const Identities& shorter, const Identities& longer) {
  std::map<Digest, std::vector<std::size_t>> places;
  for (std::size_t j = 0; j < longer.size(); ++j) {
    places[longer[j].kernel].push_back(j);
  }
  Matches matches;
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    const std::vector<std::size_t>& candidates = places[shorter[i].kernel];
    const auto next =
        std::ranges::lower_bound(candidates, matches.empty() ? 0 : matches.back().second + 1);
    if (next != candidates.end()) {
      matches.emplace_back(i, *next);
    }
  }
  return matches;
}

Matches match_by_kernel(const Identities& a, const Identities& b) {
  if (a.size() > b.size()) {
    Matches matches = match_by_kernel(b, a);
    for (auto& [first, second] : matches) {
      std::swap(first, second);
    }
    return matches;
  }
  LaunchAlignment alignment(a, b);
  return alignment.is_affordable() ? alignment.solve() : match_greedily(a, b);
}

}  // namespace

LaunchIdentity identity_of(const Launch& launch) {
  DigestBuilder inputs;
  Bytes parameters = launch.parameter_bytes;
  rebase_pointers(parameters, AddressMap(launch.buffers),
                  NewAddresses(launch.buffers.size(), DeviceAddress{}));
  inputs.add(parameters);
  for (const Buffer& buffer : launch.buffers) {
    if (buffer.bounds == Bounds::Margin) {
      continue;
    }
    for (const auto& leaf : buffer.contents.leaves()) {
      inputs.add(std::as_bytes(std::span(&leaf->id, 1)));
    }
  }
  return {
      .kernel = digest_of(bytes_of(parse_kernel_name(launch.kernel).qualified)),
      .shape = digest_of(bytes_of(to_string(launch.shape.grid) + to_string(launch.shape.block))),
      .inputs = inputs.finish()};
}

std::vector<LaunchPair> match_launches(const Identities& a, const Identities& b) {
  const bool same_kernels =
      std::ranges::equal(a, b, {}, &LaunchIdentity::kernel, &LaunchIdentity::kernel);
  Matches matches = same_kernels ? Matches{} : match_by_kernel(a, b);
  matches.emplace_back(a.size(), b.size());

  std::vector<LaunchPair> pairs;
  std::size_t i = 0;
  std::size_t j = 0;
  for (const auto& [next_a, next_b] : matches) {
    while (i < next_a && next_a - i == next_b - j) {
      pairs.push_back({i++, j++});
    }
    while (i < next_a) {
      pairs.push_back({.a = i++});
    }
    while (j < next_b) {
      pairs.push_back({.b = j++});
    }
    if (i < a.size()) {
      pairs.push_back({i++, j++});
    }
  }
  return pairs;
}

}  // namespace ptxstep
