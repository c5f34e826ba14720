#include "harness/gpu/address_space.hpp"
#include "harness/gpu/diagnostics.hpp"
#include "harness/toolkit/installations.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep {

TEST_CASE("address ranges are covered and subtracted") {
  using Ranges = std::vector<AddressRange>;
  CHECK(aligned_cover({{41, 42}, {5, 12}, {19, 21}, {70, 70}}, 10) == Ranges{{0, 30}, {40, 50}});
  CHECK(subtract({{0, 30}, {40, 50}}, {{5, 12}, {25, 45}}) == Ranges{{0, 5}, {12, 25}, {45, 50}});
}

TEST_CASE("PTX that is too new is described by both versions") {
  const Code code{.name = "k.cu",
                  .ptx = Blob::from_bytes(bytes_of(".version 9.2\n.target sm_90\n")),
                  .compiler = "NVRTC 13.2"};
  CHECK(
      describe_version_gap(code, 12080, "") ==
      "k.cu is PTX 9.2 from NVRTC 13.2, but this driver is for CUDA 12.8 and takes PTX up to 8.7");
}

TEST_CASE("libraries and headers are found as the toolkit and conda and pip lay them out") {
  struct Layout {
    const char* library;
    const char* header;
  };
  for (const Layout& layout :
       {Layout{"lib64/libnvrtc.so.13", "include/cccl/cub/cub.cuh"},
        Layout{"lib/libnvrtc.so.12", "targets/x86_64-linux/include/cub/cub.cuh"},
        Layout{"nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cu13/include/cccl/cub/cub.cuh"},
        Layout{"lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
               "lib/python3.12/site-packages/nvidia/cuda_cccl/include/cub/cub.cuh"}}) {
    const TemporaryFolder prefix;
    for (const char* file : {layout.library, layout.header}) {
      fs::create_directories((prefix / file).parent_path());
      write_file(prefix / file, "");
    }
    const Installation found = installations_under(prefix.path()).back();
    CHECK(found.find_library("nvrtc") == fs::canonical(prefix / layout.library));
    CHECK(found.find_header("cub/cub.cuh") == fs::canonical(prefix / layout.header));
    CHECK_FALSE(found.find_library("nvrtc", 11));
  }
}

}  // namespace ptxstep
