#include <cmath>
#include <cstdlib>
#include <limits>
#include <sstream>

#include "harness/spec/spec.hpp"
#include "replay/views/print.hpp"
#include "tests/replay/views_checks.hpp"

namespace ptxstep::test {
namespace {

std::string printed_view(const BoundView& view, PrintFormat format,
                         const PrintOptions& options = {}) {
  std::ostringstream out;
  print_view(out, view, format, options);
  return out.str();
}

BoundView counting_view(const std::string& view, std::size_t count = 8) {
  return bind_sample(view, blob_holding(counting_floats(count)));
}

}  // namespace

TEST_CASE("a view has many spellings and prints as one") {
  const auto respell = [](const std::string& text) {
    const View view = parse_view(text);
    CHECK(parse_view(to_string(view)) == view);
    return to_string(view);
  };
  check_readings(
      respell,
      {
          {" Float32 ", "f32"},
          {"f32[]", "f32"},
          {"f32[n=100, incx=-2, offset=3]", "f32[100,inc=-2,offset=3]"},
          {"f32[4 X 3]", "f32[4x3]"},
          {"f32[0x3]", "f32[0x3]"},
          {"f32[m=4,n=3,LDA=8]", "f32[4x3,ld=8]"},
          {"f32[4x3,col_major]", "f32[4x3,ld=4]"},
          {"f32[4x3,row-major,ld=8]", "f32[4x3,pitch=8]"},
          {"c64[Packed_Upper,100]", "c64[packed-upper,n=100]"},
          {"f64[lower,3x3]", "f64[packed-lower,n=3]"},
          {"f32[CSR,4x5,indptr=P,indices=c,base=1,index=long]",
           "f32[csr,4x5,rowptr=P,colind=c,base=1,index=i64]"},
          {"f32[ellpack,100x100,width=7,col_ind=c]", "f32[ell,100x100,width=7,colind=c,pitch=128]"},
          {"f64[ell,100x100,width=7,colind=c]", "f64[ell,100x100,width=7,colind=c,pitch=112]"},
      });
  CHECK(is_plain(parse_view("u8")));
  CHECK_FALSE(is_plain(parse_view("u8[4]")));
  CHECK(index_buffers(parse_view("f32[csr,1x1,rowptr=p,colind=c]")) ==
        std::vector<std::string>{"p", "c"});
}

TEST_CASE("a view that cannot be parsed is refused") {
  check_refusals(parse_view,
                 {
                     {"f23[4]", "view 'f23[4]': unknown type 'f23'; did you mean 'f32'?"},
                     {"f32[4", "must end with ']'"},
                     {"f32[-4]", "n must be a whole number"},
                     {"f32[4,3]", "ROWSxCOLUMNS"},
                     {"f32[4,inc=0]", "inc cannot be 0"},
                     {"f32[4,ofset=1]", "did you mean 'offset'?"},
                     {"f32[4x3,inc=2]", "inc= does not apply to a row-major view"},
                     {"f32[4x3,ld=4,lda=5]", "ld is given twice"},
                     {"f32[packed-uper,n=3]", "did you mean 'packed-upper'?"},
                     {"f32[packed-upper]", "needs n="},
                     {"f32[packed-upper,2x3]", "is square"},
                     {"f32[csr,2x3,colind=c]", "a csr view needs rowptr="},
                     {"f32[csr,2x3,rowptr=p,colind=c,base=2]", "base must be 0 or 1"},
                 });
}

TEST_CASE("an impossible shape is refused by name") {
  check_refusals(
      [](const std::string& view) { counting_view(view); },
      {
          {"f32[4x2,ld=3]", "buffer 'a' as f32[4x2,ld=3]: ld=3 is below the row count, 4"},
          {"f32[2x4,pitch=3]", "below the column count"},
          {"f32[9]", "it needs 9 elements, and the buffer holds 8"},
          {"f32[5,inc=-2]", "it needs 9 elements"},
          {"f32[offset=9]", "it needs 9 elements"},
          {"f32[packed-lower,n=4]", "it needs 10 elements"},
          {"f32[4294967296x4294967296]", "overflows"},
          {"f32[packed-upper,n=72057594037927936]", "overflows"},
          {"f32[csr,3x4,rowptr=q,colind=c]", "no index buffer named 'q'"},
          {"f32[csr,4x4,rowptr=p,colind=c]", "it needs 5 elements of i32 in 'p', which holds 4"},
          {"f32[csr,3x4,rowptr=p1,colind=c1]", "p1[0] is 1, but base=0"},
          {"f32[csr,3x4,rowptr=falling,colind=c]", "falling[2] is 2, after 3"},
          {"f32[csr,3x3,rowptr=p,colind=c]", "c[3] is 3, but there are 3 columns"},
          {"f32[csr,3x4,rowptr=p,colind=negative]", "negative[1] is -2"},
          {"f32[csr,3x4,rowptr=p,colind=c,offset=5]", "it needs 9 elements"},
          {"f32[ell,3x4,width=2,colind=e,pitch=2]", "pitch=2 is below the row count"},
          {"f32[ell,4x4,width=2,colind=e,pitch=4]", "e[3] is 99"},
      });
}

TEST_CASE("each view shows the elements that its layout defines") {
  struct Layout {
    std::string view;
    std::string csv;
    double norm;
  };
  const std::string csr = "row,column,value\n0,0,1\n0,2,2\n2,1,3\n2,3,4\n";
  const std::string ell = "row,column,value\n0,0,1\n0,2,5\n2,1,3\n2,3,7\n";
  for (const Layout& layout : std::vector<Layout>{
           {"f32[3,inc=2]", "1\n3\n5\n", 5},
           {"f32[inc=-3,offset=1]", "8\n5\n2\n", 8},
           {"f32[2x3]", "1,2,3\n4,5,6\n", 15},
           {"f32[2x2,pitch=3,offset=1]", "2,3\n5,6\n", 11},
           {"f32[2x3,ld=3]", "1,4,7\n2,5,8\n", 15},
           {"f32[packed-upper,n=3]", "1,2,4\n0,3,5\n0,0,6\n", 8},
           {"f32[packed-lower,n=3]", "1,0,0\n2,4,0\n3,5,6\n", 14},
           {"f32[csr,3x4,rowptr=p,colind=c]", csr, 7},
           {"f32[csr,3x4,rowptr=p1,colind=c1,base=1]", csr, 7},
           {"f32[ell,3x4,width=2,colind=e,pitch=4]", ell, 10},
           {"f32[ell,3x4,width=2,colind=e1,pitch=4,base=1]", ell, 10},
           {"f32[1000000000000x0]", "", 0},
           {"f32[packed-upper,n=0]", "", 0},
       }) {
    INFO(layout.view);
    CHECK(printed_view(counting_view(layout.view), PrintFormat::Csv) == layout.csv);
    CHECK(infinity_norm(counting_view(layout.view)) == layout.norm);
  }
}

TEST_CASE("a NaN makes the norm NaN, unless it is padding") {
  const Blob contents = blob_holding<float>({-3, std::nanf(""), 2, 1});
  CHECK(std::isnan(infinity_norm(bind_sample("f32", contents))));
  CHECK(std::isnan(infinity_norm(bind_sample("f32[2x2]", contents))));
  CHECK(infinity_norm(bind_sample("f32[1x2,ld=2]", contents)) == 5);
  CHECK(infinity_norm(bind_sample("c64[offset=1]", blob_holding<float>({9, 9, 3, -4}))) == 5);
}

TEST_CASE("text is aligned") {
  const auto text = [](const std::string& view) {
    return printed_view(counting_view(view, 10), PrintFormat::Text);
  };
  check_readings(text, {
                           {"f32",
                            "a: f32, 10 elements, infinity norm 10\n"
                            "  [0]   1   2   3   4   5   6   7   8\n"
                            "  [8]   9  10\n"},
                           {"f32[packed-upper,n=2]",
                            "a: f32[packed-upper,n=2], 3 elements, infinity norm 3\n"
                            "       [0]  [1]\n"
                            "  [0]    1    2\n"
                            "  [1]    .    3\n"},
                           {"f32[csr,1x4,rowptr=p,colind=c]",
                            "a: f32[csr,1x4,rowptr=p,colind=c], 2 elements, infinity norm 3\n"
                            "  row  column  value\n"
                            "    0       0      1\n"
                            "    0       2      2\n"},
                       });
}

TEST_CASE("text leaves out the middle of large data unless all is asked for") {
  for (const char* view : {"f32", "f32[100x100]", "f32[100x100,ld=100]"}) {
    const BoundView large = counting_view(view, 10000);
    const std::string brief = printed_view(large, PrintFormat::Text);
    CHECK(contains(brief, " left out\n"));
    CHECK(brief.ends_with(" 10000\n"));
    CHECK_FALSE(contains(brief, " 5051"));
    CHECK_CONTAINS(printed_view(large, PrintFormat::Text, {.all = true}), " 5051");
  }
  CHECK_CONTAINS(printed_view(bind_sample("u8", Blob(200 * gib)), PrintFormat::Text),
                 "... 214748364672 elements left out");
}

TEST_CASE("JSON holds every value, with strings for what it cannot say") {
  const Blob contents = blob_holding<float>({0.1F, -0.0F, -HUGE_VALF, 4});
  const auto json = [&](const std::string& view) {
    return std::string(trim(printed_view(bind_sample(view, contents), PrintFormat::JsonObject)));
  };
  check_readings(
      json,
      {
          {"f32",
           R"({"view":"f32","infinity_norm":"inf","shape":[4],"values":[0.1,-0.0,"-inf",4]})"},
          {"c64[1x2]", R"({"view":"c64[1x2]","infinity_norm":"inf","shape":[1,2],)"
                       R"("values":[[[0.1,-0.0],["-inf",4]]]})"},
          {"f32[ell,1x1,width=1,colind=c,offset=3]",
           R"({"view":"f32[ell,1x1,width=1,colind=c,pitch=32,offset=3]","infinity_norm":4,)"
           R"("shape":[1,1],"entries":[{"row":0,"column":0,"value":4}]})"},
      });
}

TEST_CASE("MATLAB output counts from 1 and refuses what it would round") {
  CHECK(printed_view(counting_view("f32[2x2]"), PrintFormat::Matlab) ==
        "a = [\n  1 2\n  3 4\n];\n");
  const std::string sparse = "[csr,1x4,rowptr=p,colind=c]";
  CHECK(printed_view(counting_view("f32" + sparse), PrintFormat::Matlab) ==
        "a = sparse(1, 4);\na(1, 1) = 1;\na(1, 3) = 2;\n");
  CHECK_CONTAINS(error_of<UnsupportedError>(
                     [&] { printed_view(counting_view("i64" + sparse), PrintFormat::Matlab); }),
                 "cannot hold");
}

TEST_CASE("Octave reads MATLAB output back to the same values") {
  if (std::system("command -v octave-cli >/dev/null") != 0) {
    fmt::print("SKIPPED: octave-cli is not installed\n");
    return;
  }
  std::string script;
  const auto expect = [&](const std::string& name, const std::string& view, const Blob& contents,
                          const std::string& condition) {
    script += printed_view(bind_sample(view, contents, name), PrintFormat::Matlab);
    script += fmt::format("assert({});\n", condition);
  };
  const Blob counting = blob_holding(counting_floats(8));
  expect("x", "f32", blob_holding<float>({0.1F, -0x1p-149F, std::nanf(""), -HUGE_VALF, -0.0F}),
         "isequaln(x, [13421773 * 2^-27; -2^-149; NaN; -Inf; 0]) && 1 / x(5) == -Inf");
  expect("h", "f16", blob_holding<std::uint16_t>({0x3555}), "h == 1365 / 4096");
  expect("z", "c128[1x2]", blob_holding<double>({1, -2, 3, HUGE_VAL}),
         "isequal(real(z), [1 3]) && isequal(imag(z), [-2 Inf])");
  expect("k", "i64", blob_holding<std::int64_t>({-3, std::numeric_limits<std::int64_t>::min() + 1}),
         "isequal(k, [int64(-3); intmin('int64') + 1])");
  expect("u", "u64", blob_holding<std::uint64_t>({~std::uint64_t{1}}), "intmax('uint64') - u == 1");
  expect("Inf", "f32[2x2,ld=3]", counting, "isequal(Inf_, [1 4; 2 5])");
  expect("end", "f32[packed-lower,n=2]", counting, "isequal(end_, [1 0; 2 3])");
  expect("2 b;", "f32[0x3]", counting, "isequal(size(x2_b_), [0 3])");
  expect("S", "f32[csr,3x4,rowptr=p,colind=repeated]", counting,
         "issparse(S) && isequal(full(S), [0 0 3 0; 0 0 0 0; 0 0 3 4])");

  const TemporaryFolder folder;
  write_file(folder / "check.m", script + "disp('all equal');\n");
  const std::string command = fmt::format(
      "cd '{}' && octave-cli --norc --no-history check.m >out.txt 2>&1", folder.path().string());
  CHECK(std::system(command.c_str()) == 0);
  CHECK_CONTAINS(read_file(folder / "out.txt"), "all equal");
}

TEST_CASE("the views of the sparse examples show the matrix in their comments") {
  for (const char* path : {"examples/spmv/csr.json", "examples/spmv/ell.json"}) {
    std::map<std::string_view, BufferSpec> buffers;
    const Spec spec = read_spec(source_path(path));
    for (const BufferSpec& buffer : spec.buffers) {
      buffers[buffer.name] = buffer;
    }
    const BoundView view(
        parse_view(buffers["a"].view), "a", buffers["a"].contents,
        [&](std::string_view name) { return Buffer{.contents = buffers.at(name).contents}; });
    CHECK(printed_view(view, PrintFormat::Csv) ==
          "row,column,value\n0,0,1\n0,2,2\n1,1,3\n1,4,4\n3,0,5\n3,2,6\n3,3,7\n");
  }
}

}  // namespace ptxstep::test
