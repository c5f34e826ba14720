#include "replay/vote/ballot_records.hpp"

#include <charconv>

#include "base/text.hpp"
#include "snapshot/format/journal.hpp"

namespace ptxstep::vote {
namespace {

constexpr std::uint64_t ballot_format_version = 1;
constexpr std::uint64_t max_counted_runs = 100'000'000;
constexpr std::uint64_t max_job_tasks = 1'000'000;
constexpr std::uint64_t max_host_gpus = 1024;

std::uint64_t id_from(std::string_view text) {
  std::uint64_t id = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), id, 16);
  if (error != std::errc{} || end != text.end()) {
    throw InputError("'{}' is not a digest", excerpt(text));
  }
  return id;
}

std::uint64_t id_at(const Json& json, const char* key) {
  return id_from(json.at(key).get_ref<const std::string&>());
}

Digest inputs_in(const Json& json) {
  const std::optional<Digest> digest = parse_digest(json.at("inputs").get<std::string>());
  if (!digest) {
    throw InputError("its inputs are not a digest");
  }
  return *digest;
}

Json empty_record(std::string_view type) {
  return {{"type", type}, {"version", ballot_format_version}};
}

Json only_record_in(const FilePart& file, std::string_view type) {
  std::vector<JournalEntry> entries;
  try {
    entries = scan_journal(file, true);
  } catch (const CorruptSnapshotError&) {
    throw InputError("it is cut short, or does not match its checksum");
  }
  if (entries.size() != 1 || entries.front().type != type) {
    throw InputError(entries.empty() ? "it is empty" : "it holds something else");
  }
  Json json = read_record(file, entries.front());
  if (const std::uint64_t version = unsigned_from(json.at("version"));
      version > ballot_format_version) {
    throw InputError("it has format version {}, and this ptxstep reads up to {}", version,
                     ballot_format_version);
  }
  return json;
}

template <typename Convert>
auto read_record_file(const fs::path& path, std::string_view type, const Convert& convert) {
  const auto refuse = [&](std::string_view cause) {
    return InputError("{}: the {} cannot be read: {}", path.string(), type, cause);
  };
  if (std::error_code error; !fs::is_regular_file(path, error)) {
    throw refuse(error ? error.message() : "it is not an ordinary file");
  }
  const FilePart file(File::open_for_reading(path));
  try {
    return convert(only_record_in(file, type));
  } catch (const InputError& error) {
    throw refuse(error.what());
  } catch (const Json::exception& error) {
    throw refuse(error.what());
  }
}

/// A launch whose `repeat` runs all gave one result is just that digest, which keeps ballots small.
Json results_json(const Ballot& ballot) {
  Json launches = Json::array();
  for (const ResultCount& count : ballot.results) {
    Json& entry = launches[count.place];
    if (count.runs == ballot.repeat && ballot.results_at(count.place).size() == 1) {
      entry = id_text(count.result);
    } else {
      entry[id_text(count.result)] = count.runs;
    }
  }
  return launches;
}

void add_results(Ballot& ballot, const Json& launches) {
  ballot.results.reserve(launches.size());
  Place place = 0;
  for (const Json& entry : launches.get_ref<const Json::array_t&>()) {
    if (entry.is_string()) {
      ballot.add({place, static_cast<std::uint32_t>(ballot.repeat),
                  id_from(entry.get_ref<const std::string&>())});
    } else if (!entry.is_null()) {
      for (const auto& [result, runs] : entry.get_ref<const Json::object_t&>()) {
        ballot.add({place, static_cast<std::uint32_t>(unsigned_from(runs, max_counted_runs)),
                    id_from(result)});
      }
    }
    ++place;
  }
  ballot.results.shrink_to_fit();
}

}  // namespace

std::string id_text(std::uint64_t id) { return fmt::format("{:016x}", id); }

std::string record_text(const Election& election) {
  Json json = empty_record("election");
  json["inputs"] = to_string(election.inputs);
  json["snapshot"] = election.snapshot.string();
  json["recorded_on"] = election.recorded_on;
  json["recorded_at"] = election.recorded_at;
  json["first_launch"] = election.first_launch;
  set_if_present(json, "problems", election.problems);
  set_if_present(json, "notes", election.notes);
  Json& launches = json["launches"] = Json::array();
  for (const ElectionLaunch& launch : election.launches) {
    Json& entry = launches.emplace_back(Json{{"kernel", launch.kernel}});
    add_site_keys(entry, launch.site);
    if (launch.recorded) {
      entry["recorded"] = id_text(*launch.recorded);
    }
    set_if_present(entry, "problem", launch.problem);
  }
  return journal_line(json);
}

Election read_election(const fs::path& path) {
  return read_record_file(path, "election", [](const Json& json) {
    Election election{.inputs = inputs_in(json),
                      .snapshot = json.at("snapshot").get<std::string>(),
                      .recorded_on = json.at("recorded_on").get<DeviceInfo>(),
                      .recorded_at = json.at("recorded_at").get<std::string>(),
                      .first_launch = u32_from(json.at("first_launch"))};
    get_if_present(json, "problems", election.problems);
    get_if_present(json, "notes", election.notes);
    for (const Json& entry : json.at("launches")) {
      ElectionLaunch launch{.kernel = entry.at("kernel").get<std::string>(),
                            .site = site_from(entry)};
      if (entry.contains("recorded")) {
        launch.recorded = id_at(entry, "recorded");
      }
      get_if_present(entry, "problem", launch.problem);
      election.launches.push_back(std::move(launch));
    }
    if (election.launches.empty()) {
      throw InputError("it has no launches");
    }
    return election;
  });
}

std::string record_text(const Ballot& ballot) {
  const Voter& voter = ballot.voter;
  Json json = empty_record("ballot");
  json["inputs"] = to_string(ballot.inputs);
  json["serial"] = id_text(ballot.serial);
  json["name"] = voter.name;
  json["host"] = voter.host;
  set_if_present(json, "uuid", voter.gpu.uuid);
  set_if_present(json, "serial_number", voter.gpu.serial);
  set_if_present(json, "pci_bus", voter.gpu.pci_bus);
  if (!voter.device.kind.empty()) {
    json["device"] = voter.device;
  }
  json["repeat"] = ballot.repeat;
  json["seconds"] = ballot.seconds;
  set_if_present(json, "problem", ballot.problem);
  for (const auto& [place, reason] : ballot.may_vary) {
    json["may_vary"].push_back(Json::array({place, reason}));
  }
  for (const auto& [place, result] : ballot.faults) {
    json["faults"].push_back(Json::array({place, id_text(result)}));
  }
  json["results"] = results_json(ballot);
  return journal_line(json);
}

Ballot read_ballot(const fs::path& path) {
  return read_record_file(path, "ballot", [](const Json& json) {
    Ballot ballot{.voter = {json.at("name").get<std::string>(), json.at("host").get<std::string>()},
                  .inputs = inputs_in(json),
                  .serial = id_at(json, "serial"),
                  .repeat = unsigned_from(json.at("repeat"), max_counted_runs),
                  .seconds = json.at("seconds").get<double>()};
    get_if_present(json, "uuid", ballot.voter.gpu.uuid);
    get_if_present(json, "serial_number", ballot.voter.gpu.serial);
    get_if_present(json, "pci_bus", ballot.voter.gpu.pci_bus);
    get_if_present(json, "device", ballot.voter.device);
    get_if_present(json, "problem", ballot.problem);
    for (const Json& entry : json.value("may_vary", Json::array())) {
      ballot.may_vary[u32_from(entry.at(0))] = entry.at(1).get<std::string>();
    }
    for (const Json& entry : json.value("faults", Json::array())) {
      ballot.faults[u32_from(entry.at(0))] = id_from(entry.at(1).get<std::string>());
    }
    add_results(ballot, json.at("results"));
    return ballot;
  });
}

std::string record_text(const TaskRecord& task) {
  Json json = empty_record("task");
  json["host"] = task.host;
  json["seat"] = task.seat;
  json["serial"] = id_text(task.serial);
  json["job_tasks"] = task.job_tasks;
  json["job_hosts"] = task.job_hosts;
  json["host_gpus"] = task.host_gpus;
  json["ballots"] = task.ballots;
  json["is_done"] = task.is_done;
  json["problem"] = task.problem;
  json["heartbeats"] = task.heartbeats;
  json["launches_done"] = task.launches_done;
  json["ballot_seconds"] = task.ballot_seconds;
  return journal_line(json);
}

TaskRecord read_task(const fs::path& path) {
  return read_record_file(path, "task", [](const Json& json) {
    return TaskRecord{.host = json.at("host").get<std::string>(),
                      .seat = json.at("seat").get<std::string>(),
                      .serial = id_at(json, "serial"),
                      .job_tasks = unsigned_from(json.at("job_tasks"), max_job_tasks),
                      .job_hosts = json.at("job_hosts").get<std::string>(),
                      .host_gpus = unsigned_from(json.at("host_gpus"), max_host_gpus),
                      .ballots = json.at("ballots").get<std::vector<std::string>>(),
                      .is_done = json.at("is_done").get<bool>(),
                      .problem = json.at("problem").get<std::string>(),
                      .heartbeats = unsigned_from(json.at("heartbeats")),
                      .launches_done = unsigned_from(json.at("launches_done")),
                      .ballot_seconds = json.at("ballot_seconds").get<double>()};
  });
}

}  // namespace ptxstep::vote
