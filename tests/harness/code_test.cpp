#include "base/text.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/launch/code_gaps.hpp"
#include "harness/launch/module_facts.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep {
namespace {

std::shared_ptr<const Code> compiled_from(std::string text, std::vector<std::string> options = {}) {
  return load_code({.path = "k.cu", .text = std::move(text), .options = std::move(options)}, 0)
      .code;
}

std::shared_ptr<const Code> function_pointer_code(std::vector<std::string> options) {
  return compiled_from(read_file(test::source_path("tests/harness/function_pointers.cu")),
                       std::move(options));
}

std::shared_ptr<const Code> without_its_ptx(const std::shared_ptr<const Code>& code) {
  return std::make_shared<const Code>(Code{.binary = code->binary});
}

}  // namespace

TEST_CASE("only a kernel that calls through a stored function pointer has a gap in its code") {
  const auto optimised = function_pointer_code({});
  const auto debug = function_pointer_code({"-G"});
  const auto optimised_cubin = without_its_ptx(optimised);
  const auto debug_cubin = without_its_ptx(debug);
  const std::vector<std::string> kernels = ModuleFacts::of(optimised)->kernel_symbols();
  REQUIRE(kernels.size() == 15);
  for (const std::string& kernel : kernels) {
    INFO(kernel);
    const std::size_t gaps = kernel.starts_with("stored") ? 1 : 0;
    CHECK(gaps_in_code(optimised, kernel).size() == gaps);
    CHECK(gaps_in_code(debug, kernel).size() == gaps);
    // Its function pointers are indices, which hold in every process.
    CHECK(gaps_in_code(optimised_cubin, kernel).empty());
    if (!is_among(kernel, {"stored_or_fresh", "stored_over_initialiser"})) {
      CHECK(gaps_in_code(debug_cubin, kernel).size() == gaps);
    }
  }
}

TEST_CASE("a fatbin with no entry of a known kind has a gap, and damaged code has none") {
  std::string fatbin = read_file(test::source_path("tests/ptx/fixtures/module_concat.fatbin"));
  const auto gaps = [&] {
    const Code code{.binary = Blob::from_bytes(bytes_of(fatbin))};
    return gaps_in_code(std::make_shared<const Code>(code), "mixed").size();
  };
  CHECK(gaps() == 0);
  for (std::size_t at = 16; at < fatbin.size();) {
    fatbin[at + 1] = '\x7F';
    at += load<std::uint32_t>(bytes_of(fatbin), at + 4) +
          load<std::uint64_t>(bytes_of(fatbin), at + 8);
  }
  CHECK(gaps() == 1);
  fatbin.resize(100);
  CHECK(gaps() == 0);
}

TEST_CASE("a linked image takes its PTX from its inputs") {
  const auto caller = compiled_from(R"(extern __device__ int scale; __device__ int f(int);
      extern "C" __global__ void k(int* x) { *x = f(scale); })",
                                    {"-rdc=true"});
  const auto callee =
      compiled_from("__device__ int scale; __device__ int f(int x) { return -x; }", {"-rdc=true"});
  const Bytes first = callee->ptx.read_all();
  const Bytes second = caller->ptx.read_all();
  const ModuleFacts facts(std::make_shared<const Code>(
      code_from_image("linked", caller->binary.read_all(), 90, "k", {first, second})));
  CHECK(facts.info().external_functions.empty());
  CHECK(facts.info().variables.at(0).name == "scale");
}

TEST_CASE("libraries' empty tags are dropped, and a program's bytes and vtables kept") {
  // As nvcc 13 and Clang name them, in a cubin, which has no types.
  const auto is_kept = [](const char* name) {
    return program_variables({.variables = {{.name = name, .size = 1}}}).size() == 1;
  };
  for (const char* tag :
       {"_ZN34_INTERNAL_4ec8551e_4_t_cu_9e4262a14cuda3std3__45__cpo5beginE",
        "_ZN34_INTERNAL_4ec8551e_4_t_cu_9e4262a16thrust23THRUST_300001_SM_900_NS3seqE",
        "_ZN34_INTERNAL_4ec8551e_4_t_cu_9e4262a16thrust12placeholders2_1E",
        "_ZN34_INTERNAL_4ec8551e_4_t_cu_9e4262a17wrapped6thrust23THRUST_300001_SM_900_NS3seqE",
        "_ZN28_INTERNAL_7639dc6b_5_t2_cu_k4cute1_E",
        "__nv_static_19__7639dc6b_5_t2_cu_k__ZN28_INTERNAL_7639dc6b_5_t2_cu_k4cute1_E",
        "_ZN6thrustL3seqE", "precalc_xorwow_matrix"}) {
    CHECK_MESSAGE(!is_kept(tag), tag);
  }
  for (const char* own : {"_ZN5mylib4cuda7verboseE", "_ZN4cuda7verboseE", "_ZN6rocket6thrust2onE",
                          "_ZN28_INTERNAL_7639dc6b_5_t2_cu_k5mylib3cub4flagE", "_ZN2my9with4cuteE",
                          "_ZN28_INTERNAL_7639dc6b_5_t2_cu_k4cubeE", "_ZTV5Shape"}) {
    CHECK_MESSAGE(is_kept(own), own);
  }
}

}  // namespace ptxstep
