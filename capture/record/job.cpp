#include "capture/record/job.hpp"

#include "base/files.hpp"
#include "base/text.hpp"

namespace ptxstep {

std::optional<std::uint64_t> rank_in_job() {
  const auto number_in = [](const char* name) {
    return parse_unsigned(environment_variable(name).value_or(""));
  };
  for (const auto& [rank, size] :
       {std::pair("RANK", "WORLD_SIZE"), std::pair("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        std::pair("PMI_RANK", "PMI_SIZE"), std::pair("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")}) {
    if (number_in(rank) && number_in(size).value_or(0) > 1) {
      return number_in(rank);
    }
  }
  return std::nullopt;
}

std::map<std::string, std::string> environment_without_pooling() {
  return {{"PYTORCH_NO_CUDA_MEMORY_CACHING", "1"}, {"XLA_PYTHON_CLIENT_ALLOCATOR", "platform"}};
}

}  // namespace ptxstep
