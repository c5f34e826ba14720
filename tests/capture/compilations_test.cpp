#include "capture/supervisor/compilations.hpp"

#include "base/process.hpp"
#include "capture/protocol/compilation_fields.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/toolkit/installations.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep {

TEST_CASE("what a program compiles with NVRTC is found again by its cubin") {
  const TemporaryFolder folder;
  write_file(folder / "factor.h", "constexpr int factor = 3;\n");
  write_file(folder / "program.py", R"(
import ctypes, glob, os, sys
for builtins in glob.glob(os.path.dirname(sys.argv[1]) + "/libnvrtc-builtins.so.*"):
    ctypes.CDLL(builtins)
nvrtc, program, size = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_size_t()
source = b"#include <factor.h>\n__global__ void k(int* x) { *x *= factor + EXTRA; }"
nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"k.cu", 0, None, None)
options = (ctypes.c_char_p * 3)(b"-arch=sm_90", b"-DEXTRA=4", b"-I" + sys.argv[2].encode())
assert nvrtc.nvrtcCompileProgram(program, 3, options) == 0
nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
cubin = ctypes.create_string_buffer(size.value)
nvrtc.nvrtcGetCUBIN(program, cubin)
sys.stdout.buffer.write(cubin.raw)
)");
  const CommandResult ran =
      run_command({.arguments = {"python3", folder / "program.py",
                                 find_cuda_library("nvrtc").value(), folder.path()},
                   .environment = {{"LD_AUDIT", own_folder() / "../libptxstep_audit.so"},
                                   {control_folder_variable, folder.path()}}});
  REQUIRE_MESSAGE(ran.errors.empty(), ran.errors);

  Compilations compilations(folder.path());
  Code code;
  compilations.complete(code, bytes_of("something else"));
  CHECK_FALSE(code.source);
  compilations.complete(code, bytes_of(ran.output));
  REQUIRE(code.source);
  CHECK(code.source->defines == Defines{{"EXTRA", "4"}});
  CHECK_CONTAINS(code.ptx_text(), ", 7;");

  fs::remove(folder / "factor.h");
  code.source->defines["EXTRA"] = "8";
  CHECK_CONTAINS(compile_source(*code.source, 0).code->ptx_text(), ", 11;");
}

}  // namespace ptxstep
