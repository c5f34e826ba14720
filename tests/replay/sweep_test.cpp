// The verdict on tables that take a GPU, or a faulty compiler, to arise.

#include <initializer_list>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "base/text.hpp"
#include "harness/compile/ptxas.hpp"
#include "investigate/sweep/liberties.hpp"
#include "investigate/sweep/verdict.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep::sweep {
namespace {

/// Results with the same tens digit differ by what rounding accounts for; no others do.
struct MadeUpSweep {
  Table table{.faults = std::vector<std::optional<Finding>>(100),
              .measure =
                  [](const Row& a, const Row& b) {
                    return *a.result / 10 == *b.result / 10 ? Gap::Rounding : Gap::Unaccounted;
                  },
              .own_compiler = "NVRTC 13.0"};

  MadeUpSweep& add(const Setting& setting, std::size_t result) {
    table.rows.push_back({.setting = setting, .result = result});
    return *this;
  }
  MadeUpSweep& recording(std::size_t result) {
    return add({.form = Form::Recording, .on_gpu = true}, result);
  }
  MadeUpSweep& binary(std::size_t result) {
    return add({.form = Form::Binary, .on_gpu = true}, result);
  }
  MadeUpSweep& captured(std::size_t result) { return recording(result).binary(result); }
  MadeUpSweep& levels(const std::string& tool, std::initializer_list<std::size_t> results,
                      Arithmetic arithmetic = Arithmetic::AsRecorded) {
    int level = 0;
    for (const std::size_t result : results) {
      add({.on_gpu = true,
           .tool = tool,
           .variant = "-O" + std::to_string(level),
           .level = level,
           .arithmetic = arithmetic},
          result);
      ++level;
    }
    return *this;
  }
  MadeUpSweep& jit(std::initializer_list<std::size_t> results) { return levels("JIT", results); }
  MadeUpSweep& unfused_jit(std::initializer_list<std::size_t> results) {
    return levels("JIT", results, Arithmetic::Unfused);
  }
  MadeUpSweep& cpu(std::size_t result) { return add({}, result); }
  MadeUpSweep& cpu(std::size_t fused, std::size_t unfused) {
    table.nondeterminism.may_fuse = true;
    return cpu(fused).add({.arithmetic = Arithmetic::Unfused}, unfused);
  }
  MadeUpSweep& source(const std::string& tool, bool on_gpu, Arithmetic arithmetic,
                      std::size_t result) {
    return add({.form = Form::Source, .on_gpu = on_gpu, .tool = tool, .arithmetic = arithmetic},
               result);
  }

  std::string stages() const {
    std::vector<std::string> names;
    for (const Diagnosis& diagnosis : diagnose_sweep(table)) {
      names.emplace_back(to_string(diagnosis.stage));
    }
    return join(names, " ");
  }
  bool says(std::string_view part) const {
    return contains(diagnose_sweep(table).front().message, part);
  }
};

TEST_CASE("sweep: the optimiser is blamed at its levels and version") {
  MadeUpSweep made;
  made.captured(10).jit({0, 0, 0, 0}).levels("ptxas 12.5", {0, 0, 10, 10}).cpu(0);
  CHECK(made.stages() == "optimiser");
  CHECK(made.says("ptxas 12.5 (-O2, -O3)"));
  CHECK(made.says("captured binary"));
  CHECK_FALSE(made.says("JIT"));
  CHECK(MadeUpSweep().captured(0).jit({0, 0, 0}).cpu(0).stages() == "none");

  SUBCASE("but not for a race") {
    made.table.undefined_behaviour.push_back({.kind = FindingKind::Race});
    CHECK(made.stages() == "race");
  }
  SUBCASE("nor if a row varies") {
    made.table.rows[1].other_result = 20;
    CHECK(made.stages() == "noise");
  }
  SUBCASE("nor if the checkers did not run") {
    made.table.why_unchecked = "too slow";
    CHECK(made.stages() == "unknown");
    CHECK(made.says("ptxas 12.5 (-O2, -O3)"));
  }
  SUBCASE("nor if the order of atomics matters") {
    made.table.nondeterminism.depends_on_atomics = true;
    CHECK(made.stages() == "unknown");
  }
  SUBCASE("nor if the kernel reads the machine's state") {
    made.table.nondeterminism.machine_state = {"%smid"};
    CHECK(made.stages() == "unknown");
  }
  SUBCASE("nor if the snapshot lacks memory") {
    made.table.lacks = {"a texture"};
    CHECK(made.stages() == "unknown");
  }
}

TEST_CASE("sweep: levels that differ only while they may fuse are not blamed") {
  CHECK(MadeUpSweep().captured(10).jit({0, 10}).unfused_jit({0, 0}).cpu(10, 0).stages() ==
        "contraction");
  CHECK(MadeUpSweep().captured(2).jit({0, 2}).unfused_jit({0, 0}).cpu(1, 0).stages() ==
        "contraction");

  MadeUpSweep unseen;
  unseen.captured(10).jit({0, 10}).unfused_jit({0, 0}).cpu(0, 0);
  unseen.table.nondeterminism.may_fuse_otherwise = true;
  CHECK(unseen.stages() == "unknown");
}

TEST_CASE("sweep: rounding does not hide a miscompilation") {
  CHECK(MadeUpSweep().captured(11).jit({0, 11}).unfused_jit({0, 10}).cpu(1, 0).stages() ==
        "optimiser contraction");
  MadeUpSweep made;
  made.captured(10).jit({2, 3}).unfused_jit({2, 2}).cpu(1, 0);
  made.table.nondeterminism.approximate = {"ex2.approx.f32"};
  CHECK(made.stages() == "binary contraction approximation");
}

TEST_CASE("sweep: the captured binary alone") {
  MadeUpSweep made;
  made.captured(10).jit({0, 0}).cpu(0);
  CHECK(made.stages() == "binary");
  made.table.ptx_mismatch = "the PTX is for sm_75";
  CHECK(made.stages() == "unknown");
  // Exact PTX allows no difference, however small.
  CHECK(MadeUpSweep().captured(1).jit({0, 0}).cpu(0).stages() == "binary");
  // It may have fused a third way, in a kernel that magnifies that.
  CHECK(MadeUpSweep().captured(20).jit({0, 10}).unfused_jit({0, 0}).cpu(10, 0).stages() ==
        "unknown contraction");
}

TEST_CASE("sweep: with no GPU, a large difference is blamed only where the PTX is exact") {
  MadeUpSweep made;
  made.recording(10).cpu(0, 0);
  CHECK(made.stages() == "binary");
  SUBCASE("approximations") { made.table.nondeterminism.approximate = {"sin.approx.f32"}; }
  SUBCASE("other ways to fuse") { made.table.nondeterminism.may_fuse_otherwise = true; }
  CHECK(made.stages() == "unknown");
}

TEST_CASE("sweep: no compiler is blamed when the CPU stands alone") {
  CHECK(MadeUpSweep().captured(10).jit({10, 10}).cpu(0).stages() == "unknown");
}

TEST_CASE("sweep: a recording that the binary does not repeat") {
  CHECK(MadeUpSweep().recording(10).binary(0).jit({0, 0}).cpu(0).stages() == "recording");
  MadeUpSweep made;
  made.recording(2).binary(1).jit({1, 1}).cpu(0);
  made.table.nondeterminism.approximate = {"tanh.approx.f32"};
  made.table.recorded_elsewhere = true;
  CHECK(made.stages() == "approximation");
}

TEST_CASE("sweep: another NVRTC's PTX is told from its rounding and from its ptxas") {
  const auto against = [](std::size_t unfused, std::size_t unfused_on_cpu) {
    MadeUpSweep made;
    made.captured(0).jit({0, 0}).cpu(0);
    made.source("NVRTC 13.0", true, Arithmetic::AsRecorded, 0)
        .source("NVRTC 13.0", true, Arithmetic::Unfused, 0)
        .source("NVRTC 13.0", false, Arithmetic::Unfused, 0)
        .source("NVRTC 12.6", true, Arithmetic::AsRecorded, 10)
        .source("NVRTC 12.6", true, Arithmetic::Unfused, unfused)
        .source("NVRTC 12.6", false, Arithmetic::Unfused, unfused_on_cpu);
    return made.stages();
  };
  CHECK(against(10, 10) == "front-end");
  CHECK(against(10, 0) == "optimiser");
  CHECK(against(0, 0) == "contraction");
}

TEST_CASE("sweep: captured PTX that this machine's NVRTC does not repeat") {
  MadeUpSweep made;
  made.recording(10).cpu(10);
  made.source("NVRTC 13.0", false, Arithmetic::AsRecorded, 0)
      .source("NVRTC 13.0", false, Arithmetic::Unfused, 0);
  CHECK(made.stages() == "front-end");
  made.table.rows.back().result = 20;
  CHECK(made.stages() == "unknown contraction");
}

TEST_CASE("sweep: a finding that some builds lack is the compiler's or the source's") {
  MadeUpSweep made;
  made.table.undefined_behaviour = {{.kind = FindingKind::OutOfBounds}};
  const auto build = [&](const std::string& compiler, bool is_debug, bool is_faulty) {
    made.table.checked.push_back(
        {.row = made.table.rows.size(),
         .undefined_behaviour = is_faulty ? made.table.undefined_behaviour : std::vector<Finding>{},
         .has_ended = !is_faulty});
    made.add({.form = Form::Source,
              .tool = compiler + (is_debug ? " with -G" : ""),
              .compiler = compiler,
              .is_debug = is_debug},
             is_faulty ? 10 : 0);
  };
  const auto suspect = [&] { return diagnose_sweep(made.table).front().suspect; };
  build("NVRTC 13.2", false, true);
  CHECK(made.stages() == "kernel-fault");

  SUBCASE("the unoptimised build has it too") {
    build("NVRTC 13.2", true, true);
    build("NVRTC 13.0", false, false);
    CHECK(made.stages() == "kernel-fault");
    CHECK(made.says("optimising only hides it"));
  }
  SUBCASE("the unoptimised build is clean") {
    build("NVRTC 13.2", true, false);
    CHECK(made.stages() == "front-end");
    CHECK(suspect() == Suspect::Either);
    build("NVRTC 12.6", false, true);
    CHECK(suspect() == Suspect::Source);
    build("NVRTC 13.0", false, false);
    CHECK(suspect() == Suspect::Compiler);
    CHECK(made.says("miscompilation by NVRTC 13.2 and NVRTC 12.6"));
    made.table.source_tests_compiler = true;
    CHECK(suspect() == Suspect::Either);
  }
}

TEST_CASE("sweep: unfusing names a rounding in all that the kernel reaches") {
  const auto module_of = [](std::string_view rounding) {
    return fmt::format(R"(.version 8.0
.target sm_90
.address_size 64
.func other() {{ .reg .f32 a; mul.f32 a, a, a; ret; }}
.func called() {{ .reg .f64 a; sub{0}.f64 a, a, a; ret; }}
.entry k() {{
  .reg .f32 a, b; .reg .s32 i; .reg .pred p;
  mul{0}.ftz.f32 a, b, b; @p bra END; add{0}.ftz.f32 a, a, b;
END:
  mul.rz.f32 b, a, a; add.s32 i, i, i; call called; ret;
}})",
                       rounding);
  };
  const PtxSurvey survey = survey_ptx(ptx::parse_module(module_of(""), "k.ptx"), "k");
  CHECK(survey.unfused == module_of(".rn"));
  CHECK(survey.nondeterminism.may_fuse_otherwise);
  CHECK(survey.nondeterminism.makes_calls);
  CHECK_FALSE(
      survey_ptx(ptx::parse_module(module_of(".rn"), "k.ptx"), "k").nondeterminism.may_fuse);
}

TEST_CASE("sweep: PTX is marked with the version that an older ptxas takes") {
  const std::string log = "line 9; fatal   : Unsupported .version 9.0; current version is '8.5'";
  CHECK(with_accepted_version("// 9.0\n.version 9.0\n", log) == "// 9.0\n.version 8.5\n");
  CHECK_FALSE(with_accepted_version(".version 9.0\n", "Unknown symbol").has_value());
}

TEST_CASE("sweep: PTX for a newer GPU is marked for this one") {
  const std::string newer = "// sm_120\n.version 9.0\n.target sm_120\n.address_size 64\n";
  CHECK(with_older_target(newer, 90) ==
        "// sm_120\n.version 9.0\n.target sm_90\n.address_size 64\n");
  CHECK_FALSE(with_older_target(newer, 120).has_value());
}

}  // namespace
}  // namespace ptxstep::sweep
