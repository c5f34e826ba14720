// Reads an image through a texture, and writes it through a surface.

#include <numeric>

#include "gpu.hpp"

namespace scenarios {
namespace {

// Rows do not divide a page, and the image takes more than one.
constexpr int image_width = 100;
constexpr int image_height = 200;

CUDA_RESOURCE_DESC counting_image() {
  const CUDA_ARRAY3D_DESCRIPTOR shape{
      image_width, image_height, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SURFACE_LDST};
  CUDA_RESOURCE_DESC image{.resType = CU_RESOURCE_TYPE_ARRAY};
  must(cuArray3DCreate(&image.res.array.hArray, &shape));
  std::vector<float> texels(std::size_t{image_width} * image_height);
  std::iota(texels.begin(), texels.end(), 0.0F);
  const CUDA_MEMCPY3D upload{.srcMemoryType = CU_MEMORYTYPE_HOST,
                             .srcHost = texels.data(),
                             .srcPitch = image_width * sizeof(float),
                             .srcHeight = image_height,
                             .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                             .dstArray = image.res.array.hArray,
                             .WidthInBytes = image_width * sizeof(float),
                             .Height = image_height,
                             .Depth = 1};
  must(cuMemcpy3D(&upload));
  return image;
}

CUtexObject texture_on(const CUDA_RESOURCE_DESC& resource) {
  const CUDA_TEXTURE_DESC sampler{};
  CUtexObject texture = 0;
  must(cuTexObjectCreate(&texture, &resource, &sampler, nullptr));
  return texture;
}

const Scenario image_scenario("image", [] {
  open_gpu();
  const CUDA_RESOURCE_DESC image = counting_image();
  // The replay must come by the same handles, although the first is gone.
  const CUtexObject unused = texture_on(image);
  const CUtexObject texture = texture_on(image);
  CUsurfObject surface = 0;
  must(cuSurfObjectCreate(&surface, &image));
  must(cuTexObjectDestroy(unused));
  const CUdeviceptr out = plain_memory();
  launch("read_row", nullptr, texture, out, 190);
  expect_values(out, 190 * image_width);
  launch("double_row", nullptr, surface, 190);
  launch("read_row", nullptr, texture, out, 190);
  must(cuCtxSynchronize());
  must(cuTexObjectDestroy(texture));
  must(cuSurfObjectDestroy(surface));
  must(cuArrayDestroy(image.res.array.hArray));
  launch("step", nullptr, out);
  must(cuCtxSynchronize());
});

const Scenario fetch_scenario("fetch", [] {
  open_gpu();
  CUDA_RESOURCE_DESC memory{.resType = CU_RESOURCE_TYPE_LINEAR};
  memory.res.linear = {plain_memory(), CU_AD_FORMAT_FLOAT, 1, warp_bytes};
  const CUtexObject texture = texture_on(memory);
  const CUdeviceptr out = plain_memory();
  launch("fill", nullptr, memory.res.linear.devPtr, 5.0F);
  try_launch("fetch_and_check", nullptr, texture, out, is_asked("fault") ? 5 : never);
  if (is_asked("fault")) {
    finish_with_fault();
  }
  expect_values(out, 5);
});

}  // namespace
}  // namespace scenarios
