// The Driver API's ways to load and launch: modules and libraries, from text, from a file and from
// the linker, with separate and packed parameters. Every module calls its kernel by one name.

#include <fstream>
#include <string>

#include <cuda.h>

#include "expect.cuh"

std::string adder_ptx(int amount) {
  return ".version 7.0\n.target sm_52\n.address_size 64\n"
         ".visible .entry add(.param .u32 extra, .param .u64 cell) {\n"
         "  .reg .u32 %a, %b;\n  .reg .u64 %p;\n"
         "  ld.param.u32 %b, [extra];\n  ld.param.u64 %p, [cell];\n  ld.global.u32 %a, [%p];\n"
         "  add.u32 %a, %a, %b;\n  add.u32 %a, %a, " +
         std::to_string(amount) +
         ";\n"
         "  st.global.u32 [%p], %a;\n  ret;\n}\n";
}

#define CALL(call) EXPECT((call) == CUDA_SUCCESS)

struct Packed {
  unsigned extra;
  CUdeviceptr cell;
};

void launch(CUfunction function, Packed values, bool packed) {
  void* separate[] = {&values.extra, &values.cell};
  std::size_t size = sizeof values;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &values, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  CALL(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, packed ? nullptr : separate,
                      packed ? extra : nullptr));
}

void launch_and_unload(CUmodule module, Packed values, bool packed) {
  CUfunction function = nullptr;
  CALL(cuModuleGetFunction(&function, module, "add"));
  launch(function, values, packed);
  CALL(cuCtxSynchronize());
  CALL(cuModuleUnload(module));
}

int main() {
  CUcontext context = nullptr;
  CUdeviceptr cell = 0;
  CALL(cuInit(0));
  CALL(cuDevicePrimaryCtxRetain(&context, 0));
  CALL(cuCtxSetCurrent(context));
  CALL(cuMemAlloc(&cell, 4));
  CALL(cuMemsetD32(cell, 0, 1));

  CUmodule module = nullptr;
  CALL(cuModuleLoadData(&module, adder_ptx(1).c_str()));
  launch_and_unload(module, {0, cell}, false);

  std::ofstream("adder.ptx") << adder_ptx(10);
  CALL(cuModuleLoad(&module, "adder.ptx"));
  launch_and_unload(module, {100000, cell}, true);

  CUlinkState link = nullptr;
  std::string text = adder_ptx(100);
  void* cubin = nullptr;
  std::size_t size = 0;
  CALL(cuLinkCreate(0, nullptr, nullptr, &link));
  CALL(cuLinkAddData(link, CU_JIT_INPUT_PTX, text.data(), text.size() + 1, "add", 0, nullptr,
                     nullptr));
  CALL(cuLinkComplete(link, &cubin, &size));
  CALL(cuModuleLoadDataEx(&module, cubin, 0, nullptr, nullptr));
  CALL(cuLinkDestroy(link));
  launch_and_unload(module, {0, cell}, false);

  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUfunction function = nullptr;
  CALL(cuLibraryLoadData(&library, adder_ptx(1000).c_str(), nullptr, nullptr, 0, nullptr, nullptr,
                         0));
  CALL(cuLibraryGetKernel(&kernel, library, "add"));
  launch(reinterpret_cast<CUfunction>(kernel), {0, cell}, false);
  CALL(cuKernelGetFunction(&function, kernel));
  launch(function, {0, cell}, true);

  unsigned total = 0;
  CALL(cuMemcpyDtoH(&total, cell, 4));
  EXPECT(total == 102111);
}
