#include "report/html/fleet.hpp"

#include <map>

#include "report/render/parts.hpp"

namespace ptxstep::html {
namespace {

/// The greater, the sooner a reader should see it.
int urgency_of(VoterVerdict verdict) {
  if (is_blamed(verdict)) {
    return 3;
  }
  if (verdict == VoterVerdict::Undecided) {
    return 2;
  }
  return verdict == VoterVerdict::NotTested ? 1 : 0;
}

Json cell_of_voter(const VoterReport& voter) {
  Json cell{{"name", voter.voter.name}, {"verdict", to_string(voter.verdict)}};
  set_if_present(cell, "reason", voter.reason);
  Json& facts = cell["facts"] = Json::array();
  if (const DeviceInfo& device = voter.voter.device; device.kind == "gpu") {
    facts.push_back(Json::array({"model", device.name}));
  }
  for (const auto& [label, value] : facts_of_voter(voter)) {
    facts.push_back(Json::array({label, value}));
  }
  return cell;
}

}  // namespace

std::vector<Json> fleet_rows(const VoteResult& vote) {
  std::vector<std::pair<int, Json>> rows;
  std::map<std::string, std::size_t> places;
  const auto add = [&](const VoterReport& voter) {
    const std::string& host = voter.voter.host.empty() ? voter.voter.name : voter.voter.host;
    const auto [entry, is_new] = places.try_emplace(host, rows.size());
    if (is_new) {
      rows.emplace_back(0, Json{{"host", host}});
    }
    auto& [urgency, row] = rows[entry->second];
    urgency = std::max(urgency, urgency_of(voter.verdict));
    row["voters"].push_back(cell_of_voter(voter));
  };
  std::ranges::for_each(vote.voters, add);
  if (vote.recording) {
    add(*vote.recording);
  }
  std::vector<Json> sorted;
  sorted.reserve(rows.size());
  for (int wanted = urgency_of(VoterVerdict::Persistent); wanted >= 0; --wanted) {
    for (auto& [urgency, row] : rows) {
      if (urgency == wanted) {
        sorted.push_back(std::move(row));
      }
    }
  }
  return sorted;
}

}  // namespace ptxstep::html
