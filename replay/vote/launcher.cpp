#include "replay/vote/launcher.hpp"

#include <array>
#include <cctype>

#include <unistd.h>

#include "base/text.hpp"

namespace ptxstep::vote {
namespace {

/// The variables that a launcher sets. Those that it lacks are empty.
struct LauncherVariables {
  const char* local_rank;
  const char* local_tasks;
  const char* tasks;
  const char* host;
  const char* hosts;
  const char* host_gpus;
};

/// MPI comes first. Under Slurm its tasks inherit variables that describe another node's shell.
constexpr std::array launchers{
    LauncherVariables{"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE",
                      "OMPI_COMM_WORLD_SIZE", "", "", ""},
    LauncherVariables{"MPI_LOCALRANKID", "MPI_LOCALNRANKS", "PMI_SIZE", "", "", ""},
    LauncherVariables{"SLURM_LOCALID", "", "SLURM_STEP_NUM_TASKS", "SLURMD_NODENAME",
                      "SLURM_STEP_NODELIST", "SLURM_GPUS_ON_NODE"}};
constexpr const char* kubernetes_index = "JOB_COMPLETION_INDEX";

std::optional<std::uint64_t> number_in_variable(const char* name) {
  return parse_unsigned(environment_variable(name).value_or(""));
}

/// Schedulers know a node by its name without the domain.
std::string short_host_name() {
  std::array<char, 256> text{};
  ::gethostname(text.data(), text.size() - 1);
  const std::string name = text.data();
  return std::isdigit(static_cast<unsigned char>(text[0])) != 0 ? name
                                                                : name.substr(0, name.find('.'));
}

}  // namespace

TaskPlace place_on_host(const std::string& host, std::uint64_t rank) {
  return {.host = host, .local_rank = rank, .seat = fmt::format("{}.{}", host, rank)};
}

TaskPlace place_of_this_task(const std::string& host, std::uint64_t own_rank) {
  const std::string own_host = host.empty() ? short_host_name() : host;
  for (const LauncherVariables& launcher : launchers) {
    if (const auto rank = number_in_variable(launcher.local_rank)) {
      TaskPlace place = place_on_host(
          host.empty() ? environment_variable(launcher.host).value_or(own_host) : host, *rank);
      place.has_neighbours = *rank != 0 || number_in_variable(launcher.local_tasks) > 1U;
      place.job_tasks = number_in_variable(launcher.tasks).value_or(0);
      place.job_hosts = environment_variable(launcher.hosts).value_or("");
      place.host_gpus = number_in_variable(launcher.host_gpus).value_or(0);
      return place;
    }
  }
  // A pod that is started again keeps its index, on whichever node.
  if (const auto index = number_in_variable(kubernetes_index)) {
    return {own_host, *index, true, fmt::format("index.{}", *index)};
  }
  return place_on_host(own_host, own_rank);
}

Environment environment_without_launcher() {
  Environment changes{{kubernetes_index, std::nullopt}};
  for (const LauncherVariables& launcher : launchers) {
    changes[launcher.local_rank] = std::nullopt;
  }
  return changes;
}

}  // namespace ptxstep::vote
