#include "harness/spec/spec.hpp"

#include <array>
#include <cstddef>

#include "tests/harness/data_checks.hpp"

namespace ptxstep::test {
namespace {

/// A folder with a source file, for specs to refer to.
class SpecFolder {
 public:
  SpecFolder() { write_file(folder_ / "k.cu", ""); }

  fs::path operator/(const fs::path& name) const { return folder_ / name; }
  Spec parse(const std::string& text) const { return parse_spec(text, folder_ / "k.json"); }
  /// A least spec with `members` added, on its second line.
  Spec with(const std::string& members) const {
    return parse("{\"source\": \"k.cu\", \"grid\": 4, \"block\": 1,\n" + members + "}");
  }
  BufferSpec buffer(const std::string& members) const {
    return with(R"("buffers": {"x": {)" + members + "}}").buffers.at(0);
  }
  ArgumentSpec argument(const std::string& text) const {
    return with(R"("buffers": {"x": {"type": "f32", "count": 8}}, "args": [)" + text + "]")
        .launches.at(0)
        .arguments.at(0);
  }

 private:
  TemporaryFolder folder_;
};

std::string describe_buffer_spec(const BufferSpec& buffer) {
  return fmt::format("{}: {}", buffer.view.empty() ? to_string(buffer.type) : buffer.view,
                     elements_text(buffer.type, buffer.contents));
}

Spec spec_with_arguments(const std::vector<std::string>& arguments) {
  return spec_from_flags({.source = "k.cu", .grid = "1", .block = "1", .arguments = arguments});
}

}  // namespace

TEST_CASE_FIXTURE(SpecFolder, "a spec is read as people write it") {
  const Spec spec = parse(
      "\xEF\xBB\xBF// Scale.\r\n"
      R"({
    "Source": "k.cu", /* the kernel */
    "defines": {"N": 1.50, "T": "unsigned int", "ON": true, "OFF": false, "EMPTY": null},
    "options": ["--fmad=false",],
    "buffers": {"d\u00e9j\u00e0 vu": {"TYPE": "Float32", "count": 1e1, "view": "f32[2x5]"}},
    "kernel": "ns::scale<float, 4>",
    "grid": [4, 2], "block": "8x4x2", "sharedBytes": 256, "cluster": 2, "cooperative": true,
    "args": [{"buffer": "déjà vu", "offset": 4}, {"name": "n", "Int": 100}, {"u64": 0},],
  })");
  CHECK(spec.source == *this / "k.cu");
  CHECK(spec.defines ==
        Defines{{"N", "1.50"}, {"T", "unsigned int"}, {"ON", "1"}, {"OFF", "0"}, {"EMPTY", ""}});
  CHECK(spec.options == std::vector<std::string>{"--fmad=false"});
  const BufferSpec& buffer = spec.buffers.at(0);
  CHECK(buffer.poisoned);
  CHECK(buffer.contents.read_all() == Bytes(40, poison_byte));
  CHECK(buffer.view == "f32[2x5]");
  CHECK(buffer.place.ends_with("k.json:6:17: buffers.déjà vu"));
  const LaunchSpec& launch = spec.launches.at(0);
  CHECK(launch.kernel == "ns::scale<float, 4>");
  CHECK(launch.shape == LaunchShape{{4, 2, 1}, {8, 4, 2}, 256, Dim3{2, 1, 1}, true});
  CHECK(launch.arguments.at(0).pointers.at(0).byte_offset == 16);
  CHECK(launch.arguments.at(1).name == "n");
  CHECK(load<std::int32_t>(launch.arguments.at(1).bytes) == 100);
  CHECK(launch.arguments.at(2).bytes == Bytes(8));
}

TEST_CASE_FIXTURE(SpecFolder, "several launches share the buffers") {
  const Spec spec = parse(R"({"source": "k.cu", "launches": [
    {"kernel": "a", "grid": 1, "block": 2, "args": [{"buffer": {"type": "i8", "count": 1}}]},
    {"kernel": "b", "grid": 3, "block": 4,
     "args": [{"buffer": {"type": "i8", "count": 2}}, {"buffer": "arg0"}]}]})");
  REQUIRE(spec.launches.size() == 2);
  CHECK(spec.launches[1].shape.block.x == 4);
  CHECK(spec.buffers.at(1).name == "arg0_1");
  CHECK(spec.launches[1].arguments.at(0).pointers.at(0).buffer == 1);
  CHECK(spec.launches[1].arguments.at(1).pointers.at(0).buffer == 0);
}

TEST_CASE_FIXTURE(SpecFolder, "a buffer gets its contents in each way") {
  fs::create_directory(*this / "mes données");
  write_file(*this / "mes données/T.CSV", "a;b\r\n1,5;2\r\n3;4\r\n");
  write_file(*this / "raw.bin", "\1\2\3\4");
  fs::copy(source_path("tests/harness/data_fixtures/matrix.npy"), *this / "m.npy");
  check_readings([&](const std::string& text) { return describe_buffer_spec(buffer(text)); },
                 {
                     {R"("type": "i32", "count": 3, "fill": -2)", "i32: -2 -2 -2"},
                     {R"("type": "f32", "count": 0)", "f32: "},
                     {R"("type": "f32", "values": [])", "f32: "},
                     {R"("type": "f16", "values": ["nan", "-inf", Infinity, -0, 0.1])",
                      "f16: nan -inf inf -0 0.1"},
                     {R"("type": "u64", "values": [18446744073709551615, "0x10"])",
                      "u64: 18446744073709551615 16"},
                     {R"("type": "c64", "values": [[1, 2], "3-4i", 5])", "c64: 1+2i 3-4i 5+0i"},
                     {R"("type": "i8", "values": [[1, 2], [3, 4]])", "i8[2x2]: 1 2 3 4"},
                     {R"("file": "m.npy")", "f16[2x3]: 0 1 2 3 4 5"},
                     {R"("type": "u16", "file": "raw.bin")", "u16: 513 1027"},
                     {R"("type": "f32", "file": "mes données\\T.CSV")", "f32[2x2]: 1.5 2 3 4"},
                 });
}

// The values come from the definition in docs/spec.md, worked in Python and rounded by NumPy.
TEST_CASE_FIXTURE(SpecFolder, "random contents follow their definition") {
  const auto random = [&](const std::string& text) { return describe_buffer_spec(buffer(text)); };
  const std::string unit = R"(, "random": {"seed": 1, "min": -1, "max": 1})";
  check_readings(
      random,
      {
          {R"("type": "u64", "count": 2, "random": {"seed": 1234567})",
           "u64: 6457827717110365317 3203168211198807973"},
          {R"("type": "f64", "count": 2)" + unit, "f64: 0.1331231503445618 0.49156351452540226"},
          {R"("type": "f16", "count": 4)" + unit, "f16: 0.1332 0.4915 0.942 -0.11127"},
          {R"("type": "c64", "count": 2)" + unit,
           "c64: 0.13312314+0.49156353i 0.9420055-0.11128157i"},
          {R"("type": "i16", "count": 8, "random": {"seed": 1, "min": -3, "max": 3})",
           "i16: 0 2 3 0 0 2 3 0"},
          {R"("type": "u8", "count": 4, "random": true)", "u8: 51 206 164 211"},
      });
  CHECK(random(R"("type": "f32", "count": 20000)" + unit).ends_with(" 0.11264465"));
}

TEST_CASE_FIXTURE(SpecFolder, "huge filled buffers hold at most two pages") {
  const Blob zeros = buffer(R"("type": "f64", "count": 3e10, "fill": 0)").contents;
  CHECK(zeros.size() == 240'000'000'000);
  CHECK(zeros.pages().empty());
  const Blob ones = buffer(R"("type": "f32", "count": 1000000001, "fill": 1)").contents;
  CHECK(ones.find_page(0)->source == ones.find_page(60000)->source);
  CHECK(load<float>(ones.read(ones.size() - 4, 4)) == 1);
}

TEST_CASE_FIXTURE(SpecFolder, "a struct is laid out as the compiler lays it out") {
  struct Inner {
    double d;
    char c;
  };
  struct alignas(16) Wide {
    float f;
  };
  struct Outer {
    char flag;
    std::array<std::int16_t, 3> dims;
    std::array<Inner, 2> pair;
    float* x;
    char last;
    Wide wide;
  };
  const std::string inner = R"({"struct": {"d": {"f64": 2.5}, "c": {"i8": 7}}})";
  const ArgumentSpec outer = argument(R"({"struct": [
      {"name": "flag", "bool": true}, {"name": "dims", "i16": [1, 2, 3]},
      {"name": "pair", "array": [)" + inner +
                                      "," + inner + R"(]},
      {"name": "x", "buffer": "x", "offset": 8}, {"name": "last", "i8": -1},
      {"name": "wide", "align": 16, "struct": [{"name": "f", "f32": 4}]}]})");
  CHECK(outer.is_struct);
  REQUIRE(outer.bytes.size() == sizeof(Outer));
  const auto value = load<Outer>(outer.bytes);
  CHECK(value.flag == 1);
  CHECK(value.dims[2] == 3);
  CHECK(value.pair[1].d == 2.5);
  CHECK(value.pair[1].c == 7);
  CHECK(value.wide.f == 4);
  CHECK(outer.pointers.at(0).position == offsetof(Outer, x));
  CHECK(outer.pointers.at(0).byte_offset == 32);
  REQUIRE(outer.fields.size() == 11);
  CHECK(outer.fields[7].name == "pair[1].c");
  CHECK(outer.fields[7].offset == offsetof(Outer, pair) + sizeof(Inner) + offsetof(Inner, c));
  CHECK(outer.fields[8].is_pointer);
  CHECK(argument(R"({"struct": []})").bytes.size() == 1);
}

TEST_CASE_FIXTURE(SpecFolder, "a syntax error names its line and column") {
  check_refusals([&](const std::string& text) { parse(text); },
                 {
                     {"", "k.json:1:1: expected a value, but the text ends"},
                     {"{\"a\": 1\n \"b\": 2}", "k.json:2:2: expected ',' or '}'"},
                     {"{'a': 1}", "straight double quotes"},
                     {"{\"a\": \"b\n}", "k.json:1:7: this string is not closed"},
                     {R"({"a": "c:\q"})", "bad escape"},
                     {"{} /* x", "k.json:1:4: this comment is never closed"},
                     {"{} {}", "expected the end of the text"},
                     {"[,]", "k.json:1:2: expected a value"},
                     {R"({"a": ,})", "k.json:1:7: expected a value"},
                     {R"({"a" 1})", "k.json:1:6: expected ':' after the key"},
                     {"{a: 1}", "k.json:1:2: expected a key in double quotes, or '}', not: a: 1}"},
                     {"[1, /* \" */ nope]", "k.json:1:13: expected a value, not: nope]"},
                     {"[1, # ]\n", "k.json:2:1: expected a value, but the text ends"},
                     {"[1,,]", "k.json:1:4: expected a value"},
                     {"{\"a\": 1,\n\"a\": 2}", "k.json:2:1: the key 'a' is given twice"},
                     {std::string(100000, '['), "deeper than the limit of 64"},
                     {"[]", "expected an object"},
                 });
}

TEST_CASE_FIXTURE(SpecFolder, "a wrong spec names the place, the key and the cause") {
  check_refusals(
      [&](const std::string& text) { parse(text); },
      {
          {"{}", "k.json:1:1: \"source\" is missing"},
          {R"({"source": "no.cu"})", "no.cu: No such file"},
          {R"({"source": "k.cu", "grid": 1})", "\"block\" is missing"},
          {R"({"source": "k.cu", "grid": [1, 0]})",
           "k.json:1:32: grid[1]: expected a whole number"},
          {R"({"source": "k.cu", "grid": [1, 1, 1, 1]})", "expected 1 to 3 numbers"},
          {R"({"source": "k.cu", "grid": [1, 65536]})", "beyond CUDA's limit"},
          {R"({"source": "k.cu", "grid": 1, "block": [64, 32]})", "a block of 2048 threads"},
          {R"({"source": "k.cu", "launches": []})", "at least one launch"},
      });
  check_refusals(
      [&](const std::string& text) { with(text); },
      {
          {R"("kernal": "a")", "k.json:2:1: kernal: unknown key 'kernal'; did you mean 'kernel'?"},
          {R"("Grid": 2)", "the key 'grid' is given twice"},
          {R"("launches": [{}])", "grid: with \"launches\", this belongs inside each launch"},
          {R"("cluster": 3)", "not a whole number of clusters"},
          {R"("defines": {"a b": 1})", "not the name of a macro"},
          {R"("options": [1])", "options[0]: expected a string, not 1"},
          {R"("buffers": {"../x": {}})", "also a file name"},
      });
}

TEST_CASE_FIXTURE(SpecFolder, "a wrong buffer is refused") {
  write_file(*this / "odd.bin", "abc");
  write_file(*this / "empty.csv", "");
  write_file(*this / "t.csv", "1\nx\n");
  check_refusals(
      [&](const std::string& text) { buffer(text); },
      {
          {R"("type": "f23", "count": 1)",
           "buffers.x.type: unknown type 'f23'; did you mean 'f32'?"},
          {R"("type": "f32")", "buffers.x: \"count\" is missing"},
          {R"("type": "f32", "count": -1)", "buffers.x.count: expected a whole number"},
          {R"("type": "f64", "count": 4e18)", "more than the limit of 256.0 GiB"},
          {R"("type": "u8", "values": [1, 256])", "buffers.x.values[1]: 256 is outside the range"},
          {R"("type": "u8", "values": [[1], [2, 3]])", "values[1]: expected a row of 1"},
          {R"("type": "u8", "values": [1], "count": 2)", "the count is 2, but the contents have 1"},
          {R"("type": "u8", "values": [1], "fill": 0)", "both give the contents"},
          {R"("type": "u8", "count": 1, "random": {"sead": 1})", "did you mean 'seed'?"},
          {R"("type": "f32", "count": 1, "random": {"min": 2})", "from min 2 to max 1 is empty"},
          {R"("type": "f16", "count": 1, "random": {"max": 1e6})", "outside the range of f16"},
          {R"("type": "u8", "count": 1, "decimal": ",")", "applies only to a .csv"},
          {R"("type": "u8", "file": "empty.csv")", "it is empty"},
          {R"("file": "odd.bin")", "give the type too"},
          {R"("type": "f16", "file": "odd.bin")", "3 bytes are not a whole number of f16"},
          {R"("type": "f16", "file": "t.csv")", "t.csv:2: column 1: 'x' is not a number"},
          {R"("type": "f16", "file": ".")", "not a regular file"},
      });
}

TEST_CASE_FIXTURE(SpecFolder, "a wrong argument is refused") {
  check_refusals(
      [&](const std::string& text) { argument(text); },
      {
          {"100", "args[0]: expected an argument such as"},
          {"{}", "it has no value"},
          {R"({"bufer": "x"})", "did you mean 'buffer'?"},
          {R"({"buffer": "X"})", "no buffer named 'X'; did you mean 'x'?"},
          {R"({"buffer": "x", "offset": 9})",
           "args[0].offset: expected a whole number from 0 to 8"},
          {R"({"i32": 1, "offset": 1})", "only a pointer"},
          {R"({"i32": 1, "f32": 1})", "both give the value"},
          {R"({"struct": [{"i8": 300}]})", "args[0].struct[0].i8: 300 is outside"},
          {R"({"struct": [{"name": "a", "i8": 1}, {"name": "a", "i8": 1}]})",
           "already has a field"},
          {R"({"array": [{"i8": 1}, {"i16": 1}]})", "this element has 2 bytes"},
          {R"({"i8": 1, "align": 3})", "a power of two"},
          {R"({"name": "x", "buffer": {"type": "u8", "count": 1}})", "'x' is already defined"},
          {R"({"f64": [)" + join(std::vector<std::string>(5000, "0"), ",") + "]}", "32764 bytes"},
      });
}

TEST_CASE("flags give a launch shape") {
  const Spec spec = spec_from_flags(
      {.source = "k.cu", .kernel = "k", .grid = "4x2", .block = "8, 2, 2", .shared_bytes = "64"});
  CHECK(spec.launches.at(0).shape == LaunchShape{{4, 2, 1}, {8, 2, 2}, 64});
  check_refusals([](const std::string& grid) { spec_from_flags({.grid = grid, .block = "1"}); },
                 {{"", "--grid is missing"}, {"4,", "--grid: expected 1 to 3"}, {"0", "positive"}});
}

TEST_CASE("flags give buffers") {
  const std::string npy = source_path("tests/harness/data_fixtures/vector.npy");
  const std::string bits = source_path("tests/harness/data_fixtures/bits.npy");
  const auto read = [](const std::string& text) {
    const BufferSpec buffer = spec_with_arguments({text}).buffers.at(0);
    return buffer.name + " " + describe_buffer_spec(buffer);
  };
  check_readings(read,
                 {
                     {"f32[2]", "arg0 f32: nan nan"},
                     {"y=float[2]:0", "y f32: 0 0"},
                     {"half = i8[2x2] : ones", "half i8[2x2]: 1 1 1 1"},
                     {"i=i32[]:3,1,2", "i i32: 3 1 2"},
                     {"x=u8[4]:random", "x u8: 51 206 164 211"},
                     {"u64[1]:random:1234567", "arg0 u64: 6457827717110365317"},
                     {"i16[3]:random(seed=1, min=-3, max=3)", "arg0 i16: 0 2 3"},
                     {npy, "arg0 f32: 1.5 -2 3"},
                     {"x=@" + npy, "x f32: 1.5 -2 3"},
                     {"x=bf16:@" + bits, "x bf16: 1 -2"},
                     {R"(x={"type": "u8", "values": [1]})", "x u8: 1"},
                     {R"({"struct": {"p": {"buffer": {"type": "u8", "values": [2]}}}})", "p u8: 2"},
                 });
}

TEST_CASE("flags give scalars and pointers") {
  const Spec spec =
      spec_with_arguments({"x=f32[8]", "i32:100", "f32=-1.5", "n=u8=7", "x+2", "null", "i32:1,2"});
  const auto& arguments = spec.launches.at(0).arguments;
  CHECK(load<std::int32_t>(arguments.at(1).bytes) == 100);
  CHECK(load<float>(arguments.at(2).bytes) == -1.5);
  CHECK(arguments.at(3).name == "n");
  CHECK(arguments.at(4).pointers.at(0).byte_offset == 8);
  CHECK(arguments.at(5).bytes == Bytes(8));
  CHECK(arguments.at(6).bytes.size() == 8);
  check_refusals([](const std::string& text) { spec_with_arguments({text}); },
                 {
                     {"100", "--arg '100': a number needs its type, as in i32:100"},
                     {"x=f23[4]", "did you mean 'f32'?"},
                     {"x=f32[4", "never closed"},
                     {"i8:300", "--arg 'i8:300': 300 is outside the range"},
                     {"f32[3]:1,2", "the count is 3"},
                     {"@missing.npy", "cannot read missing.npy"},
                 });
}

}  // namespace ptxstep::test
