#include <array>
#include <cmath>

#include "harness/data/npy.hpp"
#include "harness/data/table.hpp"
#include "harness/data/text_file.hpp"
#include "tests/harness/data_checks.hpp"

namespace ptxstep::test {
namespace {

using namespace std::string_literals;

/// Parses text such as "f32 1.5".
Bytes typed_element(const std::string& text) {
  const std::size_t space = text.find(' ');
  const ElementType type = *parse_element_type(text.substr(0, space));
  Bytes bytes(size_of(type));
  parse_element(type, text.substr(space + 1), bytes);
  return bytes;
}

std::string describe_array(const Array& array) {
  std::vector<std::string> sides;
  sides.reserve(array.shape.size());
  for (const std::uint64_t side : array.shape) {
    sides.push_back(std::to_string(side));
  }
  return fmt::format("{}[{}] {}", to_string(array.type), join(sides, "x"),
                     elements_text(array.type, array.contents));
}

fs::path npy_fixture(const std::string& name) {
  return source_path("tests/harness/data_fixtures") / (name + ".npy");
}

std::string read_f32_table(const std::string& text, const TableOptions& options = {}) {
  return describe_array(parse_table(text, "t.csv", ElementType::F32, options));
}

}  // namespace

TEST_CASE("an element is parsed to the bits that its format defines") {
  const auto bits = [](const std::string& text) {
    return format_element_bits(*parse_element_type(split(text, ' ')[0]), typed_element(text));
  };
  check_readings(bits, {
                           {"f32 1", "0x3f800000"},
                           {"f32 -0", "0x80000000"},
                           {"f32 NaN", "0x7fc00000"},
                           {"f32 -Infinity", "0xff800000"},
                           {"f32 1e-45", "0x00000001"},
                           {"f32 1e-60", "0x00000000"},
                           {"f32 0x1.8p1", "0x40400000"},
                           // Just above a tie: by way of a double it would round down.
                           {"f32 1.00000005960464477540", "0x3f800001"},
                           {"f16 65504", "0x7bff"},
                           {"f16 nan", "0x7e00"},
                           {"bf16 -2", "0xc000"},
                           {"e4m3 448", "0x7e"},
                           {"e5m2 inf", "0x7c"},
                           {"i8 -128", "0x80"},
                           {"i32 1.000e+03", "0x000003e8"},
                           {"u8 true", "0x01"},
                           {"u64 18446744073709551615", "0xffffffffffffffff"},
                           {"i64 -9223372036854775807", "0x8000000000000001"},
                           {"c64 (1e+0-2j)", "0x3f800000,0xc0000000"},
                           {"c64 1e+0i", "0x00000000,0x3f800000"},
                       });
}

TEST_CASE("a value that its type cannot hold is refused") {
  check_refusals(typed_element, {
                                    {"i8 128", "outside the range of i8, -128 to 127"},
                                    {"u32 -1", "outside the range of u32"},
                                    {"u64 18446744073709551616", "outside the range of u64"},
                                    {"i64 -9223372036854775809", "outside the range of i64"},
                                    {"i32 1.5", "not a whole number"},
                                    {"i32 nan", "not a whole number"},
                                    {"f32 1e39", "outside the range of f32"},
                                    {"f64 1e400", "outside the range of f64"},
                                    {"f16 65520", "outside the range of f16"},
                                    {"e4m3 inf", "outside the range of e4m3"},
                                    {"f32 0x3f800000", "a value or its bits"},
                                    {"f32 --1", "not a number"},
                                    {"f32 1+2i", "not a number"},
                                    {"c64 1+", "not a complex number"},
                                });
}

TEST_CASE("an element prints briefly") {
  for (const std::string text : {"f32 0.1", "f64 1e+300", "f16 0.1", "f16 65504", "bf16 3.14",
                                 "e4m3 448", "f32 -0", "f16 -inf", "c128 -1.5-0i", "i16 -5"}) {
    const auto words = split(text, ' ');
    CHECK(format_element(*parse_element_type(words[0]), typed_element(text)) == words[1]);
  }
}

TEST_CASE("every narrow float reads back from its text") {
  using enum ElementType;
  for (const ElementType type : {F16, BF16, E4M3, E5M2}) {
    std::uint32_t wrong = 0;
    for (std::uint32_t bits = 0; bits < 1U << (8 * size_of(type)); ++bits) {
      const ByteSpan bytes = std::as_bytes(std::span(&bits, 1));
      std::array<std::byte, 4> again{};
      parse_element(type, format_element(type, bytes), again);
      const bool is_nan = std::isnan(decode_element(type, bytes).real());
      wrong += !is_nan && load<std::uint32_t>(again) != bits ? 1 : 0;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("text in any usual encoding becomes UTF-8 with LF") {
  const auto decode = [](const std::string& bytes) { return decode_text(bytes, "a.txt"); };
  for (const std::string& bytes :
       {"x\xC3\xA9\n"s, "\xEF\xBB\xBFx\xC3\xA9\r\n"s, "x\xE9\r"s, "x\xC3\xA9\n\0"s,
        "\xFF\xFEx\0\xE9\0\r\0\n\0"s, "x\0\xE9\0\n\0"s, "\xFE\xFF\0x\0\xE9\0\n"s, "\0x\0\xE9\0\n"s,
        "\xFF\xFE\0\0x\0\0\0\xE9\0\0\0\n\0\0\0"s, "\0\0\0x\0\0\0\xE9\0\0\0\n"s}) {
    CHECK(decode(bytes) == "x\u00E9\n");
  }
  CHECK(decode("\xFF\xFE\x3D\xD8\x00\xDE"s) == "\U0001F600");
  CHECK(decode("").empty());
  check_refusals(decode, {{"\xFF\xFEx\0y"s, "a.txt: it starts like UTF-16LE"},
                          {"ab\ncd\0ef"s, "a.txt:2: it is not a text file"}});
}

TEST_CASE("NumPy's ordinary files are read") {
  const auto read = [](const std::string& name) {
    return describe_array(read_npy(npy_fixture(name)));
  };
  check_readings(
      read,
      {
          {"vector", "f32[3] 1.5 -2 3"},
          {"version2", "f32[3] 1.5 -2 3"},
          {"version3", "f32[3] 1.5 -2 3"},
          {"big_endian", "c64[2] 1+2i -3.5-4i"},
          {"bool", "u8[3] 1 0 1"},
          {"empty", "f64[0x3] "},
          {"scalar", "i64[] -7"},
          {"matrix", "f16[2x3] 0 1 2 3 4 5"},
          {"fortran", "i16[2x3x4] 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23"},
      });
  check_refusals(read, {{"records", "it holds records"},
                        {"strings", "are not numbers"},
                        {"bfloat16", "give \"type\" as bf16"}});
  for (const char* name : {"bits", "bfloat16"}) {
    CHECK(describe_array(read_npy(npy_fixture(name), ElementType::BF16)) == "bf16[2] 1 -2");
  }
  CHECK_CONTAINS(error_of([] { read_npy(npy_fixture("vector"), ElementType::I32); }),
                 "it holds f32, not i32");
}

TEST_CASE("a damaged .npy file is refused") {
  const TemporaryFolder folder;
  const auto read = [&](const std::string& bytes) {
    write_file(folder / "a.npy", bytes);
    read_npy(folder / "a.npy");
  };
  const std::string good = read_file(npy_fixture("vector"));
  for (std::size_t length = 0; length < good.size(); ++length) {
    CHECK_CONTAINS(error_of([&] { read(good.substr(0, length)); }), "a.npy: ");
  }
  const auto with_shape = [&](const std::string& shape) {
    return std::string(good).replace(good.find("(3,)"), shape.size(), shape);
  };
  check_refusals(read, {{good + "x", "needs 12 bytes of data, but it holds 13"},
                        {with_shape("(4294967296, 4294967296)}"), "larger than the limit"},
                        {with_shape("(-3,)}"), "shape in its header is damaged"},
                        {"PK\3\4", "an archive of arrays"}});
}

TEST_CASE("a .npy file is written as NumPy writes it") {
  const TemporaryFolder folder;
  const fs::path path = folder / "a.npy";
  const auto save = [&](ElementType type, const Blob& contents) {
    replace_file(path, 0600, [&](const File& file) { write_npy(file, type, contents); });
  };
  save(ElementType::F32, blob_holding<float>({1.5, -2, 3}));
  CHECK(read_file(path) == read_file(npy_fixture("vector")));
  save(ElementType::BF16, blob_holding<std::uint16_t>({0x3F80, 0xC000}));
  CHECK(read_file(path) == read_file(npy_fixture("bits")));
  save(ElementType::F32, blob_holding<std::uint8_t>({1, 2, 3}));
  CHECK(describe_array(read_npy(path)) == "u8[3] 1 2 3");

  const Blob large = Blob(3 * page_size + 16).with_bytes(page_size - 1, bytes_of("abc"));
  save(ElementType::C128, large);
  CHECK(read_npy(path).contents == large);
}

TEST_CASE("a table reads the same however it was saved") {
  for (const std::string text : {
           "1.5,2\n-3,4000",
           "1.5 2\n  -3\t 4e3\n",
           "1.5\t2\n-3\t4000\n",
           "1,5;2\n-3;4000\n",
           "1,5\t2\n\u22123\t4\u00A0000\n",
           "1,5;2\n-3;4.000\n",
           "\"1.5\",\"2\"\n\"-3\",\"4,000\"\n",
           "\"1,5\",2\n-3,4000\n",
           "sep=|\n1.5|2\n-3|4000\n",
           "Matrix A; 2 by 2\n\nleft,\"right,\nside\"\n1.5, 2,\n\n-3, 4000,\n",
           "# saved by numpy\n1.5 2\n% and so on\n-3 4000\n",
           ";;\n;a;b\n;1,5;2\n;-3;4000\n",
           ",a,b\n0,1.5,2\n1,-3,4000\n",
       }) {
    INFO(text);
    CHECK(read_f32_table(text) == "f32[2x2] 1.5 2 -3 4000");
  }
  CHECK(read_f32_table("") == "f32[0] ");
  CHECK(read_f32_table("x\nnan\n-inf\n") == "f32[2x1] nan -inf");
  CHECK(read_f32_table("a,b\n1,5\n") == "f32[1x2] 1 5");
  CHECK(describe_array(parse_table("1,5\n", "t.csv", ElementType::I32)) == "i32[1x2] 1 5");
}

TEST_CASE("a table that is wrong or ambiguous is refused by line") {
  check_refusals(
      [](const std::string& text) { read_f32_table(text); },
      {
          {"x\n1,5\n2\n", "t.csv:2: '1,5' could be two numbers or one"},
          {"1;2\n1.234;5\n", "t.csv:2: the mark in '1.234' could be decimal"},
          {"950.5\n12,000.5\n", "t.csv:2: its commas could set cells apart or group thousands"},
          {"1,5;2\n2.5;3\n", "t.csv:2: column 1: '2.5' is not a number in a table whose"},
          {"1,2,3\n4,,6\n", "t.csv:2: column 2: the cell is empty"},
          {"1,2,3\n4,5\n", "t.csv:2: this row fills columns 1 to 2"},
          {"1,2,3\n,5,6\n", "t.csv:2: column 1: the cell is empty"},
          {"l,2,3\n4,5,6\n", "t.csv:1: 'l' is not a number"},
          {"x\nabout 1.5\n2\n", "t.csv:2: 'about' is not a number"},
          {"x\n\uFF11\n2\n", "t.csv:2: column 1"},
          {"Length, mm\n1,5\n", "could be two numbers or one"},
          {"N/A\n2\n", "t.csv:1: column 1: 'N/A' is not a number"},
          {"1\n#N/A\n", "t.csv:2: column 1"},
          {"1\n2\nTotal\n", "t.csv:3: column 1: 'Total' is not a number"},
          {",a\n7,1.5\n", "t.csv:2: the first column has no heading"},
          {"a,b\nc,d\n", "t.csv:2: no row starts with a number"},
      });
}

TEST_CASE("options settle what a table leaves open") {
  CHECK(read_f32_table("1,5\n2,25\n", {.decimal = ','}) == "f32[2x1] 1.5 2.25");
  CHECK(read_f32_table("1,5\n2,25\n", {.delimiter = ','}) == "f32[2x2] 1 5 2 25");
  CHECK(read_f32_table("1.234;5\n", {.decimal = '.'}) == "f32[1x2] 1.234 5");
  CHECK(read_f32_table("2024 results\n1 2\n", {.skip_rows = 1}) == "f32[1x2] 1 2");
  CHECK(read_f32_table("1\n2 3\n", {.count = 3}) == "f32[3] 1 2 3");
}

TEST_CASE("what pandas writes for missing values is never dropped") {
  struct Case {
    std::string text;
    std::string refusal;
    std::string filled;
  };
  for (const Case& one : std::vector<Case>{
           {"x\n1.5\n\"\"\n2.5\n", "t.csv:3: this row is empty", "f32[3x1] 1.5 nan 2.5"},
           {"x\n1.5\n\n\n2.5\n\n", "t.csv:3: this row is empty", "f32[4x1] 1.5 nan nan 2.5"},
           {"x\n\"\"\n1.5\n", "t.csv:2: this row is empty", "f32[2x1] nan 1.5"},
           {"1.5\n\"\"\n", "t.csv:2: this row is empty", "f32[2x1] 1.5 nan"},
           {"a,b\n1.5,2\n,\n", "t.csv:3: this row is empty", "f32[2x2] 1.5 2 nan nan"},
           {",a\n0,1.5\n1,\n2,3\n", "t.csv:3: this row is empty", "f32[3x1] 1.5 nan 3"},
           {",a,b\n0,,\n1,2.5,3\n", "t.csv:2: this row is empty", "f32[2x2] nan nan 2.5 3"},
           {"a,b\n1.5,\n2.5,\n", "t.csv:2: column 2: the cell", "f32[2x2] 1.5 nan 2.5 nan"},
           {"a\tb\n1.5\t\n2.5\t\n", "t.csv:2: column 2: the cell", "f32[2x2] 1.5 nan 2.5 nan"},
           {"a,b\n,1.5\n,2.5\n", "t.csv:2: column 1: the cell", "f32[2x2] nan 1.5 nan 2.5"},
           {"1.5,\n,2.5\n", "t.csv:1: column 2: the cell", "f32[2x2] 1.5 nan nan 2.5"},
           {"1.5,NA\n", "t.csv:1: column 2: 'NA'", "f32[1x2] 1.5 nan"},
       }) {
    INFO(one.text);
    const auto refusal = [&] { return error_of([&] { read_f32_table(one.text); }); };
    CHECK_CONTAINS(refusal(), one.refusal);
    CHECK_CONTAINS(refusal(), R"("missing": "nan")");
    CHECK(read_f32_table(one.text, {.missing = "nan"}) == one.filled);
  }
  CHECK(read_f32_table("1.5,2\n,\n3,4\n", {.missing = "skip"}) == "f32[2x2] 1.5 2 3 4");
  CHECK(read_f32_table("1.5,2\n,\n3,4\n", {.count = 4}) == "f32[2x2] 1.5 2 3 4");
  CHECK_CONTAINS(error_of([] { read_f32_table("1.5,2\n,\n3,4\n", {.count = 6}); }), "is empty");
}

TEST_CASE("numbers that could be labels are read only when a key says what they are") {
  const std::string top = "0,1\n7.5,8\n9,4\n";
  const std::string side = "0,7.5,8\n1,9,4\n";
  check_refusals([](const std::string& text) { read_f32_table(text); },
                 {{top, R"(t.csv:1: this row numbers the columns)"},
                  {"0\n7.5\n", R"("skip_rows": 1)"},
                  {side, R"(t.csv:1: the first column numbers the rows)"},
                  {"0,7.5,8.5\n", R"("skip_columns": 1)"},
                  {"Unnamed: 0,a\n0,7.5\n1,8\n", R"("skip_columns": 1)"},
                  {"name,a\nleft,7.5\n", R"("skip_columns": 1)"},
                  {"$1.50\n2.5\n", "t.csv:1: '$1.50' could be a heading or a mistyped number"},
                  {"about 1\n2\n3\n", R"("skip_rows": 1)"}});
  CHECK(read_f32_table(top, {.skip_rows = 1}) == "f32[2x2] 7.5 8 9 4");
  CHECK(read_f32_table(top, {.skip_rows = 0}) == "f32[3x2] 0 1 7.5 8 9 4");
  CHECK(read_f32_table(top, {.count = 6}) == "f32[3x2] 0 1 7.5 8 9 4");
  CHECK(read_f32_table(side, {.skip_columns = 1}) == "f32[2x2] 7.5 8 9 4");
  CHECK(read_f32_table(side, {.skip_columns = 0}) == "f32[2x3] 0 7.5 8 1 9 4");
  CHECK(read_f32_table("name,a\nleft,7.5\n", {.skip_columns = 1}) == "f32[1x1] 7.5");
  CHECK(read_f32_table("0,1,2,3\n") == "f32[1x4] 0 1 2 3");
  CHECK(read_f32_table("x\n0\n1\n") == "f32[2x1] 0 1");
  CHECK(read_f32_table("0.0,1.0\n1.0,3.0\n") == "f32[2x2] 0 1 1 3");
}

TEST_CASE("a table of many pages keeps its order") {
  std::string text;
  std::vector<std::int64_t> expected;
  for (std::int64_t i = 1; i < 20000; ++i) {
    text += fmt::format("{};{}\n", i, -i);
    expected.insert(expected.end(), {i, -i});
  }
  CHECK(parse_table(text, "t.csv", ElementType::I64).contents == blob_holding(expected));
}

}  // namespace ptxstep::test
