#include "replay/vote/job.hpp"

#include <chrono>
#include <csignal>
#include <list>
#include <thread>

#include <fcntl.h>
#include <unistd.h>

#include "base/process.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "replay/vote/ballot_records.hpp"
#include "replay/vote/launcher.hpp"
#include "replay/vote/slurm.hpp"
#include "replay/vote/worker.hpp"

namespace ptxstep::vote {
namespace {

using JobClock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Follows a job's tasks by the records that they write.
class TaskWatcher {
 public:
  /// What the folder holds already is from earlier jobs.
  TaskWatcher(const BallotFolder& folder, const VoteOptions& options)
      : folder_(folder), options_(options) {
    for (const fs::path& file : folder.task_files()) {
      if (const std::optional<TaskRecord> task = try_to_read(file)) {
        earlier_[file] = task->serial;
      }
    }
  }

  JobEnd follow(const std::function<bool()>& has_ended) {
    auto next_look = JobClock::now();
    while (!options_.is_interrupted()) {
      if (has_ended()) {
        look();
        return JobEnd::Finished;
      }
      if (const auto start = JobClock::now(); start >= next_look) {
        look();
        if (has_begun() && Seconds(start - last_news_).count() > patience()) {
          return JobEnd::GivenUp;
        }
        // With thousands of tasks, looking must not keep the file server busy.
        constexpr int rest_per_look = 10;
        next_look =
            start + std::chrono::milliseconds(200) + rest_per_look * (JobClock::now() - start);
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return JobEnd::Interrupted;
  }

  /// A job may wait in the queue for any time.
  bool has_begun() const { return !tasks_.empty(); }

 private:
  static std::optional<TaskRecord> try_to_read(const fs::path& file) {
    try {
      return read_task(file);
    } catch (const Error&) {
      // On a network file system, a file that is being replaced may be gone for a moment.
      return std::nullopt;
    }
  }

  void look() {
    for (const fs::path& file : folder_.task_files()) {
      const auto known = tasks_.find(file);
      if (known != tasks_.end() && known->second.is_done) {
        continue;
      }
      const std::optional<TaskRecord> task = try_to_read(file);
      if (!task || (earlier_.contains(file) && earlier_.at(file) == task->serial)) {
        continue;
      }
      if (known == tasks_.end() || record_text(known->second) != record_text(*task)) {
        tasks_[file] = *task;
        last_news_ = JobClock::now();
        longest_ballot_ = std::max(longest_ballot_, task->ballot_seconds);
      }
    }
    show_progress_of_tasks();
  }

  void show_progress_of_tasks() {
    std::uint64_t tasks = tasks_.size();
    std::uint64_t done = 0;
    const std::uint64_t launches = folder_.election().launches.size();
    for (const auto& [file, task] : tasks_) {
      tasks = std::max(tasks, task.job_tasks);
      done += task.is_done ? launches : std::min(task.launches_done, launches);
    }
    launches_done_ = done;
    if (std::exchange(task_count_, tasks) != tasks) {
      progress_.emplace("voting", tasks * launches, "launches",
                        [this] { return launches_done_.load(); });
    }
  }

  /// A task may be silent for as long as one launch may take. Once another has finished, its time
  /// gives a closer bound.
  double patience() const {
    if (options_.patience_seconds) {
      return *options_.patience_seconds > 0 ? *options_.patience_seconds : HUGE_VAL;
    }
    const double timeout =
        options_.device.timeout_seconds.value_or(options_.device.name == "cpu" ? 600 : 60);
    const double for_one_launch = timeout > 0 ? 240 + timeout : HUGE_VAL;
    return longest_ballot_ > 0 ? std::min(for_one_launch, 45 + 3 * longest_ballot_)
                               : for_one_launch;
  }

  const BallotFolder& folder_;
  const VoteOptions& options_;
  std::map<fs::path, std::uint64_t> earlier_;
  std::map<fs::path, TaskRecord> tasks_;
  JobClock::time_point last_news_ = JobClock::now();
  double longest_ballot_ = 0;
  std::uint64_t task_count_ = 0;
  std::atomic<std::uint64_t> launches_done_ = 0;
  std::optional<Progress> progress_;
};

std::vector<std::string> worker_command(const BallotFolder& folder, const fs::path& snapshot,
                                        const std::string& device, const VoteOptions& options) {
  std::vector<std::string> words{own_executable(),
                                 "vote",
                                 fs::absolute(snapshot),
                                 "--worker",
                                 "--output=" + fs::absolute(folder.path()).string(),
                                 "--device=" + device,
                                 fmt::format("--repeat={}", options.repeat)};
  if (!options.launches.is_everything()) {
    const LaunchRange range = folder.election().range();
    words.push_back(fmt::format("--launch={}-{}", range.first, range.last));
  }
  if (options.device.threads != 0) {
    words.push_back(fmt::format("--threads={}", options.device.threads));
  }
  if (options.device.timeout_seconds) {
    words.push_back(fmt::format("--timeout={}", *options.device.timeout_seconds));
  }
  if (options.patience_seconds > 0.0) {
    words.push_back(fmt::format("--patience={}", *options.patience_seconds));
  }
  return words;
}

/// A child that is ended when this goes, with no wait that may last: a process that is stuck in a
/// GPU's driver outlives even SIGKILL.
class JobProcess {
 public:
  JobProcess(Command command, int errors) {
    const File nothing = File::open("/dev/null", O_RDWR);
    command.descriptors = {{STDIN_FILENO, nothing.descriptor()},
                           {STDOUT_FILENO, nothing.descriptor()},
                           {STDERR_FILENO, errors}};
    process_ = std::make_unique<Process>(command);
  }
  JobProcess(const JobProcess&) = delete;
  JobProcess& operator=(const JobProcess&) = delete;
  ~JobProcess() {
    if (!end_with(SIGTERM, 1) && !end_with(SIGKILL, 1)) {
      std::ignore = process_.release();
    }
  }

  Process* operator->() const { return process_.get(); }

  bool end_with(int signal, double seconds) const {
    if (!process_->has_ended()) {
      ::kill(process_->id(), signal);
    }
    return process_->ends_within(seconds);
  }

 private:
  std::unique_ptr<Process> process_;
};

struct LocalTask {
  TaskRecord record;
  File errors = File::anonymous();
  std::optional<JobProcess> process;
};

}  // namespace

JobEnd run_local_job(const BallotFolder& folder, const fs::path& snapshot,
                     const std::vector<std::string>& devices, const VoteOptions& options) {
  TaskWatcher watcher(folder, options);
  const std::string host = place_of_this_task(options.host, 0).host;
  std::list<LocalTask> tasks;
  for (const std::string& device : devices) {
    LocalTask& task = tasks.emplace_back();
    task.record = {.host = host,
                   .seat = place_on_host(host, chosen_gpu(device).value_or(0)).seat,
                   .serial = random_serial()};
    folder.write(task.record);
    Command command{worker_command(folder, snapshot, device, options),
                    environment_without_launcher()};
    command.arguments.push_back("--host=" + host);
    task.process.emplace(command, task.errors.descriptor());
  }
  const auto has_ended = [](const LocalTask& task) { return task.process.value()->has_ended(); };
  const JobEnd end = watcher.follow([&] { return std::ranges::all_of(tasks, has_ended); });
  for (LocalTask& task : tasks) {
    // A worker that could not even write to the folder has only its standard error.
    if (has_ended(task) && task.process.value()->wait().code != 0) {
      task.record.problem = trim(task.errors.text_from(0));
      folder.write(task.record);
    }
  }
  return end;
}

JobEnd run_slurm_job(const BallotFolder& folder, const fs::path& snapshot,
                     const VoteOptions& options) {
  const std::string name = "ptxstep-vote-" + id_text(random_serial()).substr(0, 8);
  TaskWatcher watcher(folder, options);
  const JobProcess srun(
      {srun_command(options.slurm.value(), name,
                    worker_command(folder, snapshot, options.device.name, options))},
      STDERR_FILENO);
  const JobEnd end = watcher.follow([&] { return srun->has_ended(); });
  if (end == JobEnd::Finished && !watcher.has_begun()) {
    throw SystemError(
        "srun ended with {}, and no task wrote to {}; if srun gave no reason, check that every "
        "node sees that folder, the snapshot and {}",
        to_string(srun->wait()), folder.path().string(), own_executable().string());
  }
  // srun cancels its job on SIGTERM, but may wait for a node that does not answer. The job goes by
  // its name, since its number may be that of the user's own allocation.
  constexpr double seconds_to_cancel = 5;
  if (!srun.end_with(SIGTERM, seconds_to_cancel) && find_on_path("scancel")) {
    const JobProcess scancel({{"scancel", "--name=" + name}}, STDERR_FILENO);
    scancel->ends_within(seconds_to_cancel);
  }
  return end;
}

}  // namespace ptxstep::vote
