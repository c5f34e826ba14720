#include <cctype>

#include "base/error.hpp"
#include "cli/help/help.hpp"

namespace ptxstep {
namespace {

constexpr std::string_view manual_opening = ".TH PTXSTEP 1 \"\" \"ptxstep " PTXSTEP_VERSION
                                            R"(" "User Commands"
.nh
.ad l
.SH NAME
ptxstep \- capture, replay and diff CUDA kernel launches
.SH SYNOPSIS
\fBptxstep\fR \fICOMMAND\fR [\fIOPTIONS\fR]
.br
\fBptxstep\fR [\fICOMMAND\fR] \fB\-\-help\fR
.br
\fBptxstep \-\-version\fR
.SH DESCRIPTION
ptxstep captures the kernel launches of unmodified programs into snapshots.
It replays them on a GPU or on a CPU, where it can name the line, the thread
and the element of an overrun, a race, unwritten data, a hang or a NaN.
It diffs them launch by launch and instruction by instruction.
.SH COMMANDS
)";

constexpr std::string_view manual_closing = R"(.SH EXIT STATUS
.TP
.B 0
The same, or clean.
.TP
.B 1
A difference or a finding.
.TP
.B 2
It could not be done: usage, bad input, or something unsupported.
.PP
\fBcapture\fR exits as its program did.
.SH ENVIRONMENT
.TP
.B PTXSTEP_CUDA_ROOT
Look only there for NVRTC, its headers and CUPTI.
\fBptxstep doctor\fR shows which are used.
.TP
.B PTXSTEP_NVRTC
The NVRTC library to use.
.TP
.B PTXSTEP_CACHE_DIR
Where compiled code is kept, in place of \fI\(ti/.cache/ptxstep\fR.
.TP
.B PTXSTEP_NO_CACHE
Keep no compiled code.
.TP
.B NO_COLOR
Print no colour.
.SH FILES
Below the folder that ptxstep is installed in:
.TP
.I share/doc/ptxstep/docs/
The full manual, with the launch spec, views and the snapshot format.
.TP
.I share/ptxstep/examples/
Kernels, specs and programs to try.
.SH SEE ALSO
.BR compute\-sanitizer (1),
.BR cuda\-gdb (1)
)";

/// Escapes text so that roff prints it unchanged, and it can be pasted into a shell.
std::string roff_text(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    switch (c) {
      case '\\':
        escaped += "\\e";
        break;
      case '-':
        escaped += "\\-";
        break;
      case '\'':
        escaped += "\\(aq";
        break;
      case '"':
        escaped += "\\(dq";
        break;
      case '`':
        escaped += "\\(ga";
        break;
      case '~':
        escaped += "\\(ti";
        break;
      case '^':
        escaped += "\\(ha";
        break;
      default:
        escaped += c;
    }
  }
  return escaped;
}

std::string roff_option(const Option& option) {
  const std::string letter = short_name(option);
  return fmt::format(".TP\n{}\\fB\\-\\-{}\\fR{}\n{}\n",
                     letter.empty() ? "" : "\\fB\\-" + letter + "\\fR, ",
                     roff_text(long_name(option)),
                     option.value.empty() ? "" : " \\fI" + roff_text(option.value) + "\\fR",
                     roff_text(option.help));
}

std::string roff_command(const CliCommand& command) {
  std::string summary = command.summary;
  summary.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(summary.front())));
  std::string text = fmt::format(".SS {}\n{}.\n", roff_text(synopsis(command)), roff_text(summary));
  for (const Option& option : command.options) {
    text += long_name(option) == "help" ? "" : roff_option(option);
  }
  return text + fmt::format(".PP\nExample:\n.IP\n.EX\n{}\n.EE\n", roff_text(command.example));
}

}  // namespace

std::string manual_page(const std::vector<CliCommand>& commands) {
  std::string page(manual_opening);
  for (const CliCommand& command : commands) {
    page += roff_command(command);
  }
  return page.append(manual_closing);
}

}  // namespace ptxstep
