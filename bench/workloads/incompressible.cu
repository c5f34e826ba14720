// Fills the GPU with random bytes, and prints how long it takes to do what the argument says:
// "launch" a kernel that reaches them, "write" as many to a file, or "checkpoint" them with CUPTI.

#include <chrono>
#include <string>

#include <cupti_checkpoint.h>
#include <fcntl.h>
#include <unistd.h>

#include "../../examples/host.cuh"

constexpr std::size_t total_bytes = std::size_t{8} << 30;

__global__ void scramble(unsigned long long* words) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  unsigned long long z = (i + 1) * 0x9E3779B97F4A7C15;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  words[i] = z ^ (z >> 31);
}

__global__ void touch(unsigned long long* words) { words[0] += 1; }

bool write_plainly(const std::vector<char>& block) {
  const int file = open("plain.bin", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  for (std::size_t done = 0; done < total_bytes; done += block.size()) {
    if (write(file, block.data(), block.size()) != static_cast<ssize_t>(block.size())) {
      return false;
    }
  }
  return close(file) == 0;
}

int main(int, char** argv) {
  const std::string job = argv[1];
  unsigned long long* words = nullptr;
  check(cudaMalloc(&words, total_bytes));
  scramble<<<total_bytes / 8 / 256, 256>>>(words);
  const std::vector<char> block = from_device(reinterpret_cast<const char*>(words), 16 << 20);

  const auto start = std::chrono::steady_clock::now();
  if (job == "launch") {
    touch<<<1, 1>>>(words);
    check(cudaDeviceSynchronize());
  } else if (job == "write" && !write_plainly(block)) {
    return 1;
  } else if (job == "checkpoint") {
    using NV::Cupti::Checkpoint::CUpti_Checkpoint;
    CUpti_Checkpoint checkpoint{CUpti_Checkpoint_STRUCT_SIZE};
    cuCtxGetCurrent(&checkpoint.ctx);
    // Leaving it only 1 GiB of the GPU sends the copy to the host.
    std::size_t available = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&available, &total));
    checkpoint.reserveDeviceMB = (available >> 20) - 1024;
    if (const int status = NV::Cupti::Checkpoint::cuptiCheckpointSave(&checkpoint); status != 0) {
      std::fprintf(stderr, "CUPTI's checkpoint failed with error %d\n", status);
      return 1;
    }
  }
  std::printf("%f\n",
              std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
