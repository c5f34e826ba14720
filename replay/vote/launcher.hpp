#pragma once

// What a worker learns from whatever started it: Slurm, an MPI launcher or Kubernetes.

#include "base/process.hpp"
#include "replay/vote/ballot.hpp"

namespace ptxstep::vote {

struct TaskPlace {
  std::string host;
  std::uint64_t local_rank = 0;  ///< Among the tasks of its host.
  bool has_neighbours = false;   ///< Other tasks of its job may be on this host.
  std::string seat;              ///< See TaskRecord.
  std::uint64_t job_tasks = 0;
  std::string job_hosts;
  std::uint64_t host_gpus = 0;  ///< How many GPUs the job was given on this host, or 0.
};

/// `host` overrides the node's name, unless it is empty. With no launcher, a task's rank is
/// `own_rank`.
TaskPlace place_of_this_task(const std::string& host, std::uint64_t own_rank);
/// The place of a task that has no launcher.
TaskPlace place_on_host(const std::string& host, std::uint64_t rank);

/// Hides this process's launcher from a child, which is not one of its tasks.
Environment environment_without_launcher();

}  // namespace ptxstep::vote
