// Bounds, unwritten reads and NaNs. The PTX gives the instructions' operands, and nothing runs it:
// each test says by hand what the registers held and what was accessed.

#include "check/data_flow/data_flow_checker.hpp"
#include "tests/check/events.hpp"
#include "tests/ptx/launching.hpp"

namespace ptxstep::test {
namespace {

class OneThread {
 public:
  explicit OneThread(std::string_view body, std::vector<ByteRange> unwritten_in_x = {})
      : program_(program_of(std::string(ptx_header) +
                                ".entry k(.param .u64 x) { .reg .b64 a, b; .reg .b32 r, s; " +
                                std::string(body) + " }",
                            {.contract = false, .observed = true})),
        registers_(program_.lowered().registers),
        checkers_(launch(std::move(unwritten_in_x))) {
    checkers_.on(Scene::start(0));
  }

  ptx::WarpStep step() { return scene.step(uses().end_op - 1, 0); }

  /// The next instruction makes those accesses, and leaves `result` in its register.
  void run(std::optional<std::uint64_t> result, const std::vector<Event>& accesses = {}) {
    const ptx::InstructionStart start{step(), ptx::RegisterFile(registers_.data()), next_};
    checkers_.on(start);
    feed(checkers_, accesses);
    if (result) {
      const ptx::RegisterUse& written = uses().writes.at(0);
      start.registers.set_bits(written.slot, 0, ptx::lane_width(written.declared), *result);
    }
    checkers_.on(ptx::InstructionEnd{});
    ++next_;
  }

  void load_pointer_to_x() {
    std::uint64_t parameter = x_address;
    ptx::MemoryAccess event = scene.load(step(), 0, 0);
    event.access = {ptx::AccessKind::Load, ptx::Space::Parameter, 8};
    event.length = event.range.end = 8;
    event.contents = reinterpret_cast<std::byte*>(&parameter);
    run(parameter, {event});
  }

  std::vector<Finding> findings() {
    checkers_.on(ptx::LaunchEnd{true});
    checkers_.get<ptx::DataFlowChecker>().unwritten().finish({});
    return findings_in(checkers_.context());
  }

  Scene scene;

 private:
  const ptx::InstructionUses& uses() const { return program_.lowered().uses.at(next_); }

  ptx::CheckedLaunch launch(std::vector<ByteRange> unwritten_in_x) const {
    ptx::CheckedLaunch checked = scene.launch();
    checked.buffers.front().unwritten = std::move(unwritten_in_x);
    checked.values = &values_;
    return checked;
  }

  ptx::Program program_;
  ptx::Rules rules_{program_.lowered()};
  ptx::ValueSource values_{rules_, [] { FAIL("nothing here needs a probe"); }};
  Bytes registers_;
  ptx::CheckerSet<ptx::DataFlowChecker> checkers_;
  std::uint32_t next_ = 0;
};

TEST_CASE("bounds: a pointer is judged by the buffer that it came from") {
  const auto landing_in = [](std::uint64_t buffer) {
    OneThread thread("ld.param.u64 a, [x]; add.u64 b, a, 8; ld.global.u32 r, [b];");
    thread.load_pointer_to_x();
    thread.run(buffer + 8);
    thread.run(0, {thread.scene.load(thread.step(), buffer, 2)});
    return thread.findings();
  };
  CHECK(landing_in(x_address).empty());
  CHECK(the_finding(landing_in(y_address), "landing in y").buffer == "x");
}

TEST_CASE("unwritten: a read counts once its value reaches the output") {
  const auto copying = [](std::uint64_t word, bool stores) {
    OneThread thread("ld.param.u64 a, [x]; ld.global.u32 r, [a]; st.global.u32 [a], r;", {{4, 8}});
    thread.load_pointer_to_x();
    thread.run(0, {thread.scene.load(thread.step(), x_address, word)});
    if (stores) {
      thread.run({}, {thread.scene.store(thread.step(), x_address, 9)});
    }
    return thread.findings();
  };
  CHECK(copying(0, true).empty());
  CHECK(copying(1, false).empty());
  the_finding(copying(1, true), "x[1] is read unwritten, and the value reaches x[9]");
}

TEST_CASE("non-finite: an infinity is blamed where it is born, and an input's is not") {
  constexpr std::uint32_t infinity = 0x7F800000;
  const auto squaring = [&](std::uint32_t input) {
    OneThread thread(
        "ld.param.u64 a, [x]; ld.global.f32 r, [a]; mul.f32 r, r, r; st.global.f32 [a], r;");
    thread.load_pointer_to_x();
    thread.run(input, {thread.scene.load(thread.step(), x_address, 0)});
    thread.run(infinity);
    thread.run({}, {thread.scene.store(thread.step(), x_address, 3)});
    store(thread.scene.contents.at(x_address), 12, std::uint32_t{infinity});
    return thread.findings();
  };
  CHECK(squaring(infinity).empty());
  the_finding(squaring(std::bit_cast<std::uint32_t>(1e30F)),
              "op of 1e+30, 1e+30 gives inf in f32, which reaches x[3]");
}

}  // namespace
}  // namespace ptxstep::test
