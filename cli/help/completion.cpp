#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/common/shared_options.hpp"
#include "cli/help/help.hpp"

namespace ptxstep {
namespace {

/// What a shell offers for an option's value or a command's operands.
struct Offer {
  std::string words;  ///< With spaces between them.
  bool paths = false;
  bool program = false;  ///< Another command line, after `--`.
};

/// Returns "text csv" for "text|csv", and nothing for a placeholder in capitals, such as FILE.
std::string literal_choices(const std::string& placeholder) {
  const auto words = split(placeholder, '|');
  return placeholder == to_lower(placeholder) ? join({words.begin(), words.end()}, " ") : "";
}

Offer offer_for(const Option& option) {
  const std::string& value = option.value;
  return {.words = literal_choices(value),
          .paths = value.starts_with("FILE") || value.starts_with("SNAP") ||
                   is_among(value, {"DIR", "PATH"})};
}

Offer offer_for(const CliCommand& command) {
  const std::string words = literal_choices(command.operands);
  return {.words = words,
          .paths = words.empty() && command.max_operands != 0,
          .program = command.operands.starts_with("-- ")};
}

std::vector<std::string> spellings_of(const Option& option) {
  std::vector<std::string> spellings{"--" + long_name(option)};
  if (!short_name(option).empty()) {
    spellings.push_back("-" + short_name(option));
  }
  return spellings;
}

std::string command_names(const std::vector<CliCommand>& commands) {
  std::vector<std::string> names;
  std::ranges::transform(commands, std::back_inserter(names), &CliCommand::name);
  return join(names, " ");
}

std::string bash_assignment(const Offer& offer) {
  return offer.paths ? "paths=1" : fmt::format("words='{}'", offer.words);
}

std::string bash_case(const CliCommand& command) {
  std::vector<std::string> all;
  std::string values;
  for (const Option& option : command.options) {
    all.push_back("--" + long_name(option));
    if (!option.value.empty()) {
      values += fmt::format("        {}) {} ;;\n", join(spellings_of(option), " | "),
                            bash_assignment(offer_for(option)));
    }
  }
  return fmt::format(R"(    {})
      case $previous in
{}        *) options='{}' {} ;;
      esac ;;
)",
                     command.name, values, join(all, " "), bash_assignment(offer_for(command)));
}

std::string bash_script(const std::vector<CliCommand>& commands) {
  std::string cases;
  for (const CliCommand& command : commands) {
    cases += bash_case(command);
  }
  return fmt::format(R"(_ptxstep() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}}
  local command=${{COMP_WORDS[1]}} words= options= paths= i
  for ((i = 2; i < COMP_CWORD; i++)); do
    [[ ${{COMP_WORDS[i]}} == -- ]] || continue
    if [[ $command == capture ]] && declare -F _command_offset >/dev/null; then
      _command_offset $((i + 1))
    else
      compopt -o default 2>/dev/null
    fi
    return 0
  done
  # Bash makes three words of --option=value.
  if [[ $current == = ]]; then
    current=
  elif [[ $previous == = ]]; then
    previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  fi
  ((COMP_CWORD > 1)) || command=help
  case $command in
    help) options='--help --version' words='{}' ;;
{}  esac
  if [[ $options && $current == -* || $options && ! $words$paths ]]; then
    words=$options paths=
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
  [[ ! $paths ]] || compopt -o default 2>/dev/null
  return 0
}}
complete -F _ptxstep ptxstep
)",
                     command_names(commands), cases);
}

std::string backslashed(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) {
    escaped += contains(special, {&c, 1}) ? std::string{'\\', c} : std::string{c};
  }
  return escaped;
}

std::string zsh_action(const Offer& offer) {
  if (offer.paths) {
    return "_files";
  }
  return offer.words.empty() ? " " : "(" + offer.words + ")";
}

std::string zsh_case(const CliCommand& command) {
  std::vector<std::string> specs{"_arguments -S"};
  for (const Option& option : command.options) {
    for (const std::string& spelling : spellings_of(option)) {
      const std::string help = backslashed(option.help, "[]\\");
      specs.push_back(shell_quoted(
          option.value.empty()
              ? fmt::format("{}[{}]", spelling, help)
              : fmt::format("*{}{}[{}]:{}:{}", spelling, spelling.size() == 2 ? "+" : "=", help,
                            backslashed(option.value, ":"), zsh_action(offer_for(option)))));
    }
  }
  if (const Offer offer = offer_for(command); offer.program) {
    specs.emplace_back("'(-)1:program:_command_names -e' '*::argument:_normal'");
  } else if (command.max_operands != 0) {
    specs.push_back(shell_quoted("*:operand:" + zsh_action(offer)));
  }
  return fmt::format("    {})\n      {} ;;\n", command.name, join(specs, " \\\n        "));
}

std::string zsh_script(const std::vector<CliCommand>& commands) {
  std::string summaries;
  std::string cases;
  for (const CliCommand& command : commands) {
    summaries += "    " + shell_quoted(command.name + ":" + command.summary) + "\n";
    cases += zsh_case(command);
  }
  return fmt::format(R"(#compdef ptxstep
_ptxstep() {{
  local -a subcommands=(
{}  )
  if ((CURRENT == 2)) || [[ $words[2] == help ]]; then
    [[ $PREFIX != -* ]] || subcommands=('--help:list the commands' '--version:print the version')
    _describe command subcommands
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
# This file may be found on fpath, or sourced.
if [[ $funcstack[1] == _ptxstep ]]; then
  _ptxstep "$@"
else
  compdef _ptxstep ptxstep
fi
)",
                     summaries, cases);
}

std::string fish_quoted(std::string_view text) { return "'" + backslashed(text, "'\\") + "'"; }

std::string fish_offer(const Offer& offer) {
  if (offer.paths) {
    return " -F";
  }
  return offer.words.empty() ? " -f" : " -f -a " + fish_quoted(offer.words);
}

std::string fish_script(const std::vector<CliCommand>& commands) {
  std::string script = fmt::format(R"(function __ptxstep_in
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"
end
complete -c ptxstep -n __ptxstep_in -f -l help -d 'list the commands'
complete -c ptxstep -n __ptxstep_in -f -l version -d 'print the version'
complete -c ptxstep -n '__ptxstep_in help' -f -a '{}'
)",
                                   command_names(commands));
  for (const CliCommand& command : commands) {
    const std::string within =
        fmt::format("complete -c ptxstep -n '__ptxstep_in {}'", command.name);
    script += fmt::format("\ncomplete -c ptxstep -n __ptxstep_in -f -a {} -d {}\n", command.name,
                          fish_quoted(command.summary));
    if (const Offer offer = offer_for(command); !offer.paths) {
      script += within + fish_offer(offer) + "\n";
    }
    for (const Option& option : command.options) {
      const std::string letter = short_name(option);
      script += fmt::format("{}{} -l {}{} -d {}\n", within, letter.empty() ? "" : " -s " + letter,
                            long_name(option),
                            option.value.empty() ? "" : " -r" + fish_offer(offer_for(option)),
                            fish_quoted(option.help));
    }
  }
  return script;
}

}  // namespace

std::string completion_script(std::string_view shell, const std::vector<CliCommand>& commands) {
  if (shell == "bash") {
    return bash_script(commands);
  }
  if (shell == "zsh") {
    return zsh_script(commands);
  }
  if (shell == "fish") {
    return fish_script(commands);
  }
  throw InputError("there is no completion for '{}' (the shells are bash, zsh and fish)",
                   excerpt(shell));
}

}  // namespace ptxstep
