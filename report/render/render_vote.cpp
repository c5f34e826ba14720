#include <map>

#include "base/escape.hpp"
#include "base/text.hpp"
#include "replay/result/vote_result.hpp"
#include "report/render/parts.hpp"
#include "report/render/render.hpp"
#include "report/render/site_text.hpp"

namespace ptxstep {
namespace {

constexpr std::size_t max_voters_in_table = 16;
constexpr std::size_t max_voters_in_full = 8;
constexpr std::size_t max_vote_lines = 5;

std::vector<int> numbers_of_bits(std::uint64_t mask) {
  std::vector<int> bits;
  for (; mask != 0; mask &= mask - 1) {
    bits.push_back(std::countr_zero(mask));
  }
  return bits;
}

/// "bit 3", or "bits 0-4, 9".
std::string name_bits(std::uint64_t mask) {
  const std::vector<int> bits = numbers_of_bits(mask);
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < bits.size(); first = ++last) {
    while (last + 1 < bits.size() && bits[last + 1] == bits[last] + 1) {
      ++last;
    }
    runs.push_back(first == last ? std::to_string(bits[first])
                                 : fmt::format("{}-{}", bits[first], bits[last]));
  }
  return (bits.size() == 1 ? "bit " : "bits ") + join(runs, ", ");
}

std::string describe_flips(const OddResult& result) {
  std::vector<std::string> parts;
  if (result.bits_set != 0) {
    parts.push_back(name_bits(result.bits_set) + " from 0 to 1");
  }
  if (result.bits_cleared != 0) {
    parts.push_back(name_bits(result.bits_cleared) + " from 1 to 0");
  }
  return join(parts, "; ");
}

std::string describe_instruction(const Finding& step) {
  std::vector<std::string> parts;
  if (!step.instruction.empty()) {
    parts.push_back(step.instruction);
  }
  parts.push_back(step.pc ? "offset " + to_string(*step.pc) : name_place(step));
  if (step.block && step.thread) {
    parts.push_back(
        fmt::format("block {}, thread {}", to_string(*step.block), to_string(*step.thread)));
  }
  return join(parts, ", ");
}

std::string text_of_dissenter(const VoterReport& voter) {
  std::string text = fmt::format("{} is {}: {}\n", escape_line_breaks(voter.voter.name),
                                 to_string(voter.verdict), printable_message(voter.reason));
  std::vector<std::vector<std::string>> rows;
  for (const auto& [label, value] : facts_of_voter(voter)) {
    rows.push_back({label, escape_line_breaks(value)});
  }
  return text + format_table(rows);
}

std::string table_of_voters(const VoteResult& vote, bool all) {
  std::vector<std::vector<std::string>> rows;
  const bool is_whole = all || vote.voters.size() <= max_voters_in_table;
  std::size_t left_out = 0;
  for (const VoterReport& each : vote.voters) {
    if (is_whole || (each.verdict != VoterVerdict::Agrees && rows.size() < max_voters_in_table)) {
      const DeviceInfo& device = each.voter.device;
      rows.push_back({escape_line_breaks(each.voter.name), std::string(to_string(each.verdict)),
                      device.kind == "gpu" ? device.name : device.kind});
    } else {
      ++left_out;
    }
  }
  return format_table(rows) + (left_out == 0
                                   ? ""
                                   : fmt::format("  {} not listed; --all lists them\n",
                                                 counted(left_out, "voter is", "voters are")));
}

std::string text_of_left_out(const VoteResult& vote, bool all) {
  std::map<std::string, std::uint64_t> counts;
  for (const LeftOutLaunch& each : vote.left_out) {
    ++counts[each.kernel + "\n" + each.reason];
  }
  std::vector<std::string> lines;
  for (const LeftOutLaunch& each : vote.left_out) {
    if (const std::uint64_t count = std::exchange(counts[each.kernel + "\n" + each.reason], 0)) {
      lines.push_back(fmt::format("left out: launch {} ({}){}: {}", each.launch, each.kernel,
                                  count == 1 ? "" : fmt::format(" and {} more", count - 1),
                                  printable_message(each.reason)));
    }
  }
  return lines.empty() ? "" : join_at_most(lines, "\n", all ? lines.size() : max_vote_lines) + "\n";
}

/// What is wrong with a kernel or an operator, as opposed to a voter.
std::string text_of_launch_findings(const Report& report, bool all) {
  std::string text;
  std::size_t shown = 0;
  for (const LaunchReport& launch : report.launches) {
    const bool is_own = report.vote->is_of_ranks || launch.verdict == Verdict::Nondeterministic;
    if (is_own && !launch.findings.empty() && (all || shown++ < max_vote_lines)) {
      text += fmt::format("{}{}:\n  {}", describe_site(launch.site), launch_title(launch, report),
                          describe_finding(launch.findings.front()));
    }
  }
  return text;
}

Json json_of_voter(const VoterReport& report) {
  const Voter& voter = report.voter;
  Json json{{"name", voter.name}, {"verdict", to_string(report.verdict)}};
  set_if_present(json, "reason", report.reason);
  set_if_present(json, "host", voter.host);
  set_if_present(json, "uuid", voter.gpu.uuid);
  set_if_present(json, "serial", voter.gpu.serial);
  set_if_present(json, "pci_bus", voter.gpu.pci_bus);
  if (!voter.device.kind.empty()) {
    json["device_info"] = voter.device;
  }
  json["agreeing_launches"] = report.agreeing_launches;
  json["differing_launches"] = report.differing_launches;
  if (!report.dissent) {
    return json;
  }
  const OddResult& result = report.dissent->result;
  json["launch"] = report.dissent->launch;
  json["kernel"] = report.dissent->kernel;
  json["runs"] = report.dissent->runs;
  json["differing_runs"] = report.dissent->differing_runs;
  set_if_present(json, "difference", result.difference);
  set_if_present(json, "bits_set", numbers_of_bits(result.bits_set));
  set_if_present(json, "bits_cleared", numbers_of_bits(result.bits_cleared));
  set_if_present(json, "instruction", result.instruction);
  set_if_present(json, "sm", result.multiprocessor);
  set_if_present(json, "snapshot", result.snapshot);
  set_if_present(json, "other_snapshot", result.other_snapshot);
  return json;
}

}  // namespace

std::vector<std::pair<std::string, std::string>> facts_of_voter(const VoterReport& voter) {
  const Voter& own = voter.voter;
  std::vector<std::pair<std::string, std::string>> facts{{"host", own.host},
                                                         {"UUID", own.gpu.uuid},
                                                         {"serial number", own.gpu.serial},
                                                         {"PCI bus", own.gpu.pci_bus}};
  if (voter.differing_launches > 1) {
    facts.emplace_back("differs in", counted(voter.differing_launches, "launch", "launches"));
  }
  if (voter.dissent) {
    const OddResult& result = voter.dissent->result;
    facts.emplace_back("difference", result.difference ? result.difference->message : "");
    facts.emplace_back("flipped", describe_flips(result));
    facts.emplace_back("instruction",
                       result.instruction ? describe_instruction(*result.instruction) : "");
    facts.emplace_back("SM", result.multiprocessor ? std::to_string(*result.multiprocessor) : "");
    facts.emplace_back("its result", result.snapshot);
    facts.emplace_back("the other result", result.other_snapshot);
    if (result.other_snapshot.empty() && !own.host.empty()) {
      facts.emplace_back("not kept", fmt::format("a new vote with --launch {} keeps both results",
                                                 voter.dissent->launch));
    }
  }
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  return facts;
}

std::string describe_vote(const VoteResult& vote) {
  std::map<VoterVerdict, std::uint64_t> counts;
  for (const VoterReport& each : vote.voters) {
    ++counts[each.verdict];
  }
  std::vector<std::string> parts;
  for (const auto& [verdict, count] : counts) {
    std::string_view word = verdict == VoterVerdict::NotTested ? "not tested" : to_string(verdict);
    if (verdict == VoterVerdict::Agrees && count != 1) {
      word = "agree";
    }
    parts.push_back(fmt::format(
        "{} {}", parts.empty() ? counted(count, "voter") : std::to_string(count), word));
  }
  std::string scope = vote.is_of_ranks ? counted(vote.launches, "output")
                                       : counted(vote.launches, "launch", "launches");
  if (!vote.left_out.empty()) {
    scope = fmt::format("{} of {}", vote.launches - vote.left_out.size(), scope);
  }
  return fmt::format("{}, on {}{}", parts.empty() ? "no voters" : join(parts, ", "), scope,
                     vote.recording ? "; the recording is outvoted" : "");
}

std::string vote_text(const Report& report, bool all) {
  const VoteResult& vote = *report.vote;
  std::string text =
      text_of_launch_findings(report, all) + "voters:\n" + table_of_voters(vote, all);
  std::size_t shown = 0;
  for (const bool blamed : {true, false}) {
    for (const VoterReport& each : vote.voters) {
      if (each.dissent && is_blamed(each.verdict) == blamed &&
          (all || shown++ < max_voters_in_full)) {
        text += text_of_dissenter(each);
      }
    }
  }
  if (vote.recording) {
    text += text_of_dissenter(*vote.recording);
  }
  text += text_of_left_out(vote, all);
  std::vector<std::string> notes;
  for (const std::string& note : report.all_notes()) {
    notes.push_back("note: " + printable_message(note));
  }
  text += notes.empty() ? ""
                        : join_at_most(notes, "\n", all ? notes.size() : 2 * max_vote_lines) + "\n";
  if (!vote.folder.empty()) {
    text += fmt::format("ballots: {}\n", escape_line_breaks(vote.folder));
  }
  if (!vote.drain.empty()) {
    text += fmt::format("drain: {}\n", vote.drain);
  }
  return text + fmt::format("{}: {}\n", to_string(report.status()), describe_vote(vote));
}

void add_vote_json(const Report& report, Json& json) {
  const VoteResult& vote = *report.vote;
  Json& voters = json["voters"] = Json::array();
  for (const VoterReport& voter : vote.voters) {
    voters.push_back(json_of_voter(voter));
  }
  if (vote.recording) {
    json["recording"] = json_of_voter(*vote.recording);
  }
  json["launch_count"] = vote.launches;
  for (const LeftOutLaunch& each : vote.left_out) {
    json["left_out"].push_back(
        {{"launch", each.launch}, {"kernel", each.kernel}, {"reason", each.reason}});
  }
  set_if_present(json, "drain", vote.drain);
  set_if_present(json, "ballots", vote.folder);
}

}  // namespace ptxstep
