// A kernel that reads through a texture.

#include "expect.cuh"

__global__ void fetch(cudaTextureObject_t texture, float* out) {
  *out = tex1Dfetch<float>(texture, 1);
}

int main() {
  cudaResourceDesc resource{cudaResourceTypeLinear};
  resource.res.linear = {to_device(std::vector<float>{1, 2}), cudaCreateChannelDesc<float>(), 8};
  const cudaTextureDesc description{};
  cudaTextureObject_t texture = 0;
  check(cudaCreateTextureObject(&texture, &resource, &description, nullptr));
  float* out = to_device(std::vector<float>{0});
  fetch<<<1, 1>>>(texture, out);
  EXPECT(from_device(out, 1)[0] == 2);
}
