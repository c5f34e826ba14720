#include "replay/vote/ballot_folder.hpp"

#include <cctype>

#include <fcntl.h>
#include <sys/file.h>

#include "base/text.hpp"
#include "replay/vote/ballot_records.hpp"
#include "snapshot/format/writer.hpp"

namespace ptxstep::vote {
namespace {

constexpr const char* election_file_name = "election.json";
constexpr const char* ballot_extension = ".ballot";
constexpr const char* tasks_folder_name = "tasks";
constexpr const char* results_folder_name = "results";
/// A kernel with a race may give every voter another result.
constexpr std::ptrdiff_t max_results_of_a_launch = 32;

void make_folders(const fs::path& path) {
  if (std::error_code error; !fs::create_directories(path, error) && !fs::is_directory(path)) {
    throw SystemError("{}: cannot create the folder: {}", path.string(), error.message());
  }
}

/// A name that is safe in a path, and differs for any two texts.
std::string file_stem_for(std::string_view text) {
  constexpr std::size_t longest = 120;
  std::string stem;
  for (const char c : text.substr(0, longest)) {
    const bool is_plain = std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-';
    stem += is_plain || (c == '.' && !stem.empty()) ? c : '_';
  }
  return stem == text ? stem : stem + "." + id_text(digest_of(bytes_of(text)).low);
}

std::vector<fs::path> files_ending_in(const fs::path& folder, std::string_view extension) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() == extension) {
      files.push_back(entry.path());
    }
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    throw InputError("{}: cannot list the folder: {}", folder.string(), error.message());
  }
  std::ranges::sort(files, {}, [](const fs::path& path) -> auto& { return path.native(); });
  return files;
}

void write_one_launch(const fs::path& path, const RecordedLaunch& result, const Origin& origin) {
  SnapshotWriter writer(path, origin, true, IfUnfinished::Remove);
  writer.add_launch(result.launch, result.provenance);
  writer.add_outcome(result.launch, result.outcome.value());
  writer.finish();
}

}  // namespace

BallotFolder::BallotFolder(fs::path path)
    : path_(std::move(path)), election_(read_election(path_ / election_file_name)) {}

BallotFolder::BallotFolder(fs::path path, const Election& election) : path_(std::move(path)) {
  make_folders(path_);
  const fs::path file = path_ / election_file_name;
  // Other tasks may be creating it at this moment, so the election is looked for last.
  const bool has_other_files = std::any_of(
      fs::directory_iterator(path_), fs::directory_iterator(), [](const fs::directory_entry& each) {
        const std::string name = each.path().filename();
        return !name.starts_with(election_file_name) && name != "lost+found";
      });
  if (!fs::exists(file)) {
    if (has_other_files) {
      throw InputError("{}: it holds other files and no {}; name a new or empty folder",
                       path_.string(), election_file_name);
    }
    write_file(file, record_text(election));
  }
  election_ = read_election(file);
  if (election_.inputs != election.inputs ||
      election_.launches.size() != election.launches.size()) {
    throw InputError(
        "{}: its ballots are for other inputs, launches {}-{} of {}; name a new folder",
        path_.string(), election_.range().first, election_.range().last,
        election_.snapshot.string());
  }
  if (!std::ranges::equal(election_.launches, election.launches, {}, &ElectionLaunch::recorded,
                          &ElectionLaunch::recorded)) {
    throw InputError(
        "{}: its ballots are for {}, which has the same inputs but recorded other results; name a "
        "new folder, or give the folder and this snapshot together, without -o",
        path_.string(), election_.snapshot.string());
  }
  make_folders(path_ / tasks_folder_name);
}

bool BallotFolder::is_one(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error) && (fs::exists(path / election_file_name, error) ||
                                           !files_ending_in(path, ballot_extension).empty());
}

std::vector<fs::path> BallotFolder::ballot_files() const {
  return files_ending_in(path_, ballot_extension);
}

std::vector<fs::path> BallotFolder::task_files() const {
  return files_ending_in(path_ / tasks_folder_name, ".task");
}

fs::path BallotFolder::file_of(const Voter& voter) const {
  const std::string device =
      voter.gpu.uuid.empty() ? voter.name.substr(voter.name.rfind(':') + 1) : voter.gpu.uuid;
  return path_ / (file_stem_for(voter.host + "." + device) + ballot_extension);
}

void BallotFolder::write(const Ballot& ballot) const {
  write_file(file_of(ballot.voter), record_text(ballot));
}

void BallotFolder::write(const TaskRecord& task) const {
  write_file(path_ / tasks_folder_name / (file_stem_for(task.seat) + ".task"), record_text(task));
}

std::optional<File> BallotFolder::claim(const Voter& voter) const {
  File lock = File::open(path_ / tasks_folder_name / file_of(voter).stem().concat(".lock"),
                         O_RDWR | O_CREAT | O_NOFOLLOW, 0666);
  // Where the file system has no locks, two tasks may test one GPU, which only costs time.
  if (::flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return std::nullopt;
  }
  return lock;
}

fs::path BallotFolder::snapshot_of(Place place, ResultId result) const {
  return path_ / results_folder_name / fmt::format("launch{}", election_.first_launch + place) /
         (id_text(result) + ".snap");
}

void BallotFolder::keep(Place place, const RecordedLaunch& result, const Origin& origin) const {
  const fs::path path = snapshot_of(place, result_id(result.outcome.value()));
  if (fs::exists(path) ||
      std::ssize(files_ending_in(path.parent_path(), ".snap")) >= max_results_of_a_launch) {
    return;
  }
  make_folders(path.parent_path());
  const ScratchPath partial(partial_name_for(path));
  write_one_launch(partial.path(), result, origin);
  // It fails if another voter has kept the same result meanwhile.
  std::ignore = ::rename(partial.path().c_str(), path.c_str());
}

std::vector<Place> BallotFolder::places_with_results() const {
  std::vector<Place> places;
  for (const fs::path& folder : files_ending_in(path_ / results_folder_name, "")) {
    const auto launch = parse_unsigned(without(folder.filename().string(), "launch"));
    if (launch && *launch - election_.first_launch < election_.launches.size()) {
      places.push_back(static_cast<Place>(*launch - election_.first_launch));
    }
  }
  std::ranges::sort(places);
  return places;
}

bool BallotFolder::lacks_trace(Place place, ResultId result) const {
  std::error_code error;
  return fs::exists(snapshot_of(place, result), error) &&
         !fs::exists(snapshot_of(place, result).replace_extension(".traced"), error);
}

bool BallotFolder::claim_trace(Place place, ResultId result) const {
  std::error_code error;
  // Making a folder is atomic on network file systems too.
  return lacks_trace(place, result) &&
         fs::create_directory(snapshot_of(place, result).replace_extension(".traced"), error);
}

void BallotFolder::keep_again(Place place, const RecordedLaunch& result,
                              const Origin& origin) const {
  write_one_launch(snapshot_of(place, result_id(result.outcome.value())), result, origin);
}

fs::path BallotFolder::multiprocessors_of(Place place, ResultId result) const {
  return snapshot_of(place, result).replace_extension(".sm");
}

void BallotFolder::keep_multiprocessors(Place place, ResultId result, const Blob& of_blocks) const {
  write_file(multiprocessors_of(place, result), text_of(of_blocks.read_all()));
}

}  // namespace ptxstep::vote
