#include "replay/vote/slurm.hpp"

#include <cctype>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ptxstep::vote {
namespace {

/// wordexp(3) would also expand variables and wildcards, such as the brackets of a host list.
std::vector<std::string> words_of_options(std::string_view text) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (quote == 0 && std::isspace(static_cast<unsigned char>(c)) != 0) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) {
      words.emplace_back();
    }
    if (c == '\\' && quote != '\'' && at + 1 < text.size()) {
      words.back() += text[++at];
    } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) {
    throw InputError("--slurm: a {} is not closed in: {}", quote, excerpt(text));
  }
  return words;
}

/// Some options of srun have no value, or take one only after "=".
bool takes_next_word(std::string_view option) {
  if (!option.starts_with("--")) {
    return option.size() == 2 && !contains("EHIKOQXZklsuv", option.substr(1));
  }
  return !contains(option, "=") && !is_among(option.substr(2), {"bcast",
                                                                "compress",
                                                                "contiguous",
                                                                "disable-status",
                                                                "exact",
                                                                "exclusive",
                                                                "hold",
                                                                "immediate",
                                                                "kill-on-bad-exit",
                                                                "label",
                                                                "multi-prog",
                                                                "nice",
                                                                "no-allocate",
                                                                "no-kill",
                                                                "overcommit",
                                                                "overlap",
                                                                "oversubscribe",
                                                                "preserve-env",
                                                                "propagate",
                                                                "pty",
                                                                "quiet",
                                                                "quit-on-interrupt",
                                                                "reboot",
                                                                "spread-job",
                                                                "test-only",
                                                                "unbuffered",
                                                                "use-min-nodes",
                                                                "verbose",
                                                                "x11"});
}

/// srun would take the first word that belongs to no option as the program to run.
void check_only_options(const std::vector<std::string>& words) {
  bool may_be_value = false;
  for (const std::string& word : words) {
    const bool is_option = word.size() > 1 && word.starts_with('-') && word != "--";
    if (!is_option && (!may_be_value || word == "--")) {
      throw InputError("--slurm: '{}' is not an option of srun, nor the value of one",
                       excerpt(word));
    }
    may_be_value = is_option && takes_next_word(word);
  }
}

/// The value that the option has last, as in "--gres=x", "--gres x" or "-Gx".
std::string_view value_of_option(const std::vector<std::string>& words, const std::string& name) {
  const std::string joined = name.starts_with("--") ? name + "=" : name;
  std::string_view value;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] == name && i + 1 < words.size()) {
      value = words[i + 1];
    } else if (words[i].starts_with(joined)) {
      value = std::string_view(words[i]).substr(joined.size());
    }
  }
  return value;
}

/// Adds up those of a list such as "gpu:h100:4,nic:2" that start with `kind`.
std::uint64_t count_of_resources(std::string_view list, std::string_view kind = {}) {
  std::uint64_t count = 0;
  for (const std::string_view item : split(list, ',')) {
    const std::vector<std::string_view> parts = split(item, ':');
    if (!item.empty() && (kind.empty() || parts.front() == kind)) {
      count += parse_unsigned(parts.back()).value_or(1);
    }
  }
  return count;
}

/// The tasks are not bound to GPUs, so each GPU is tested wherever Slurm puts them. With
/// --ntasks-per-gpu, Slurm 22.05 starts one task a node for "-N 2 --gres=gpu:2".
std::optional<std::string> one_task_for_each_gpu(const std::vector<std::string>& words) {
  if (const std::uint64_t on_each_node =
          std::max(count_of_resources(value_of_option(words, "--gres"), "gpu"),
                   count_of_resources(value_of_option(words, "--gpus-per-node")))) {
    return fmt::format("--ntasks-per-node={}", on_each_node);
  }
  if (const std::uint64_t in_all = std::max(count_of_resources(value_of_option(words, "--gpus")),
                                            count_of_resources(value_of_option(words, "-G")))) {
    return fmt::format("--ntasks={}", in_all);
  }
  return std::nullopt;
}

bool lays_out_tasks(const std::string& word) {
  return word.starts_with("-n") || word.starts_with("--ntasks") ||
         word.starts_with("--tasks-per") || word.starts_with("--gpus-per-task") ||
         word.starts_with("--gpus-per-socket");
}

}  // namespace

std::vector<std::string> srun_command(std::string_view options, const std::string& job_name,
                                      const std::vector<std::string>& worker) {
  const std::vector<std::string> given = words_of_options(options);
  check_only_options(given);
  // Whatever the site's defaults, a task or a node that fails must not end the others.
  std::vector<std::string> command{"srun", "--job-name=" + job_name, "--kill-on-bad-exit=0",
                                   "--no-kill", "--wait=0"};
  if (const auto layout = one_task_for_each_gpu(given);
      layout && std::ranges::none_of(given, lays_out_tasks)) {
    command.push_back(*layout);
  }
  command.insert(command.end(), given.begin(), given.end());
  command.emplace_back("--");
  command.insert(command.end(), worker.begin(), worker.end());
  return command;
}

}  // namespace ptxstep::vote
