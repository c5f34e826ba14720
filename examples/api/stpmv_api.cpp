// Compiles stpmv, launches it, saves and loads the snapshot, replays it, and diffs it against the
// faulty variant, all through the public interface.
//
//   stpmv_api examples/stpmv good.snap

#include <iostream>

#include <ptxstep/ptxstep.hpp>

namespace {

namespace api = ptxstep::api;

struct StpmvArgs {
  int n;
  const float* ap;
  float* x;
  int incx;
};

/// Multiplies (1, 2, 3, …) by an upper triangle of ones.
api::Snapshot record_stpmv(const std::filesystem::path& source) {
  constexpr int n = 40;
  std::vector<float> counting(n);
  for (int i = 0; i < n; ++i) {
    counting[i] = static_cast<float>(i + 1);
  }
  api::Session session;
  const api::Buffer ap = session.buffer("ap", std::vector<float>(n * (n + 1) / 2, 1.0F));
  const api::Buffer x = session.buffer("x", counting);
  const StpmvArgs args{n, ap.pointer<float>(), x.pointer<float>(), 1};
  const api::Report report = session.launch({.file = source, .defines = {{"UPPER", "1"}}}, "stpmv",
                                            {.block = {64}}, {args});
  if (!report.ok()) {
    throw api::Error(report.text);
  }
  std::cout << source.filename().string() << ": x[0] = " << session.read<float>(x)[0] << '\n';
  return session.snapshot();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: stpmv_api STPMV_FOLDER SNAPSHOT\n";
    return 2;
  }
  try {
    const std::filesystem::path folder = argv[1];
    record_stpmv(folder / "stpmv.cu").save(argv[2]);

    const api::Snapshot good = api::Snapshot::load(argv[2]);
    std::cout << "replay: " << good.replay().status << '\n';

    const api::Report difference = good.diff(record_stpmv(folder / "stpmv_faulty.cu"));
    for (const api::Finding& finding : difference.findings) {
      std::cout << "diff: " << finding.buffer << " first differs at " << finding.index.value_or(-1)
                << '\n';
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
