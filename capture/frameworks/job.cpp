#include "capture/frameworks/job.hpp"

#include "base/files.hpp"
#include "base/text.hpp"

namespace ptxstep {
namespace {

/// A sitecustomize.py that turns off CuPy's pool, which takes a call, as soon as CuPy is imported.
/// It also runs the sitecustomize that it shadows.
constexpr std::string_view cupy_without_pooling = R"(import importlib.util, os, sys

class Finder:
    def find_spec(self, name, path=None, target=None):
        if name != "cupy":
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)
        if spec and spec.loader:
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda cupy: (run(cupy), cupy.cuda.set_allocator(None))
        return spec

sys.meta_path.insert(0, Finder())
sys.path.remove(os.path.dirname(__file__))
this = sys.modules.pop("sitecustomize")
if importlib.util.find_spec("sitecustomize"):
    import sitecustomize
else:
    sys.modules["sitecustomize"] = this
)";

}  // namespace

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

Environment environment_without_pooling(const fs::path& scratch) {
  const fs::path folder = scratch / "python";
  fs::create_directory(folder);
  write_file(folder / "sitecustomize.py", cupy_without_pooling);
  const auto others = environment_variable("PYTHONPATH");
  return {{"PYTORCH_NO_CUDA_MEMORY_CACHING", "1"},
          // JAX's "platform" allocator rounds each array up to 2 MiB.
          {"XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async"},
          {"XLA_PYTHON_CLIENT_PREALLOCATE", "false"},
          {"PYTHONPATH", folder.string() + (others && !others->empty() ? ":" + *others : "")}};
}

}  // namespace ptxstep
