#include "investigate/debug/session.hpp"

#include <cctype>
#include <ostream>

#include "base/text.hpp"
#include "harness/data/text_file.hpp"
#include "investigate/debug/commands.hpp"

namespace ptxstep::debug {
namespace {

std::string own_name(const Command& command) { return std::string(split(command.names, ' ')[0]); }

/// Finds a command by its name or an alias, or else by a unique prefix of its full name.
const Command& find_command(const Commands& commands, std::string_view word,
                            std::string_view kind) {
  std::vector<std::string> names;
  std::vector<std::string> matches;
  const Command* match = nullptr;
  for (const Command& command : commands) {
    if (std::ranges::count(split(command.names, ' '), word) != 0) {
      return command;
    }
    names.push_back(own_name(command));
    if (names.back().starts_with(word) && !word.empty()) {
      matches.push_back(names.back());
      match = &command;
    }
  }
  if (matches.size() > 1) {
    throw InputError("'{}' could be {}", word, join(matches, " or "));
  }
  if (match == nullptr) {
    const std::string hint = did_you_mean(word, names);
    throw InputError("there is no {} '{}'{}", kind, excerpt(word),
                     hint.empty() ? "; `help` lists them" : hint);
  }
  return *match;
}

void show_for_cuda_gdb(Context& context, const Request& request);

const Commands& info_topics() {
  static const Commands topics{
      {"breakpoints b break watchpoints watch", "[N...]", "breakpoints and watchpoints",
       show_points},
      {"registers r reg all-registers locals", "[REGISTER...]",
       "the thread's registers, or some across the warp", show_registers},
      {"threads blocks warps lanes", "", "where each thread of the block is", show_threads},
      {"args parameters", "", "the kernel's parameters", show_parameters},
      {"buffers variables shared", "", "the buffers and variables, with their views", show_memory},
      {"display", "", "what is printed at every stop", show_displays},
      {"frame line source program", "", "where the thread is", show_place},
      {"cuda", "TOPIC", "the same, as cuda-gdb spells them", show_for_cuda_gdb},
  };
  return topics;
}

std::string describe_commands(const Commands& commands, std::string_view prefix = "") {
  std::vector<std::vector<std::string>> rows;
  rows.reserve(commands.size());
  for (const Command& command : commands) {
    const std::vector<std::string_view> names = split(command.names, ' ');
    const bool is_short = names.size() > 1 && names[1].size() <= 3 && prefix.empty();
    rows.push_back(
        {fmt::format("{}{}{}", prefix, names[0], is_short ? fmt::format(", {}", names[1]) : ""),
         std::string(command.help)});
  }
  return format_table(rows);
}

void show_info(Context& context, const Request& request) {
  std::string_view text = request.text;
  if (text.empty()) {
    context.say(describe_commands(info_topics(), "info "));
    return;
  }
  const Command& topic = find_command(info_topics(), take_word(text), "info topic");
  topic.run(context, {"", text});
}

void show_for_cuda_gdb(Context& context, const Request& request) {
  show_info(context, {"", request.text.starts_with("cuda") ? "" : request.text});
}

void change_setting(Context& context, const Request& request) {
  std::string_view text = request.text;
  const std::string_view name = take_word(text);
  if (name == "print" && take_word(text) == "elements") {
    context.prints_all = text == "0" || text == "unlimited";
  } else if (!is_among(name, {"print", "pagination", "confirm", "height", "width", "cuda"})) {
    // The listed settings are accepted and ignored, because gdb users set them by habit.
    throw InputError(
        "a replay cannot be changed, and the one setting is `print elements unlimited`");
  }
}

void echo_text(Context& context, const Request& request) {
  std::string text(request.text);
  for (std::size_t at = text.find("\\n"); at != std::string::npos; at = text.find("\\n", at)) {
    text.replace(at, 2, "\n");
  }
  context.say(text);
}

void show_help(Context& context, const Request& request);

const Commands& all_commands() {
  static const Commands commands = [] {
    Commands all;
    for (const Commands& group : {motion_commands(), point_commands(), focus_commands(),
                                  data_commands(), listing_commands()}) {
      all.insert(all.end(), group.begin(), group.end());
    }
    all.insert(
        all.end(),
        {{"info i inf", "TOPIC", "show breakpoints, registers, threads, args or buffers",
          show_info},
         {"set", "print elements unlimited", "leave nothing out of arrays", change_setting},
         {"echo", "TEXT", "print the text", echo_text},
         {"source", "FILE", "run the commands in a file"},
         {"help h", "[COMMAND]", "list the commands, or describe one", show_help},
         {"quit q exit", "", "leave", [](Context& c, const Request&) { c.has_quit = true; }}});
    return all;
  }();
  return commands;
}

void show_help(Context& context, const Request& request) {
  if (request.text.empty()) {
    context.say(describe_commands(all_commands()));
    context.say(
        "`help COMMAND` gives its operands. Any unique start of a name will do, and an "
        "empty line repeats a step.");
    return;
  }
  std::string_view text = request.text;
  const Command& command = find_command(all_commands(), take_word(text), "command");
  context.say(fmt::format("{} {}\n  {}", own_name(command), command.operands, command.help));
  if (const std::size_t space = command.names.find(' '); space != std::string_view::npos) {
    context.say(fmt::format("  also:{}", command.names.substr(space)));
  }
  if (command.run == show_info) {
    show_info(context, {});
  }
}

}  // namespace

Session::Session(const Launch& launch, std::ostream& out, const SessionOptions& options)
    : context_(std::make_unique<Context>(launch, out, options)) {}

Session::~Session() = default;

bool Session::is_collecting() const { return context_->collecting_commands != nullptr; }
bool Session::has_quit() const { return context_->has_quit; }
bool Session::has_found_fault() const { return context_->has_found_fault; }

void Session::execute_one(std::string_view line) {
  const auto* const end = std::ranges::find_if(line, [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '-' && c != '_';
  });
  const std::string_view word(line.begin(), end == line.begin() ? line.end() : end);
  repeated_.clear();
  const Command& command = find_command(all_commands(), to_lower(word), "command");
  Request request{.text = trim(line.substr(word.size()))};
  if (own_name(command) == "source") {
    execute_file(request.text);
    return;
  }
  if (request.text.starts_with('/') && command.run != echo_text) {
    const std::string_view rest = request.text.substr(1);
    request.format = rest.substr(0, rest.find_first_of(" \t%$&*("));
    request.text = trim(rest.substr(request.format.size()));
  }
  command.run(*context_, request);
  if (command.repeat != Command::Repeat::Never) {
    repeated_ = command.repeat == Command::Repeat::Whole
                    ? std::string(line)
                    : fmt::format("{} /{}", word, request.format);
  }
}

void Session::execute(std::string_view line) {
  Context& context = *context_;
  line = trim(line);
  if (line.empty() || line.starts_with('#')) {
    return;
  }
  if (is_collecting()) {
    if (line == "end") {
      context.collecting_commands = nullptr;
    } else if (line != "silent") {
      context.collecting_commands->commands.emplace_back(line);
    }
    return;
  }
  context.queued_commands.clear();
  execute_one(line);
  while (!context.queued_commands.empty() && !has_quit() && !is_collecting() &&
         (context.waiter.interrupt == nullptr || !context.waiter.interrupt->exchange(false))) {
    const std::string next = std::move(context.queued_commands.front());
    context.queued_commands.pop_front();
    execute_one(next);
  }
}

void Session::execute_file(const fs::path& path) {
  if (constexpr int deepest = 16; file_depth_ == deepest) {
    throw InputError("files run one another {} deep", deepest);
  }
  const std::string script = read_text_file(path, 64 * mib);
  const std::vector<std::string_view> lines = split(script, '\n');
  ++file_depth_;
  for (std::size_t i = 0; i < lines.size() && !has_quit(); ++i) {
    try {
      execute(lines[i]);
    } catch (const InputError& error) {
      --file_depth_;
      throw InputError("{}:{}: {}", path.string(), i + 1, error.what());
    } catch (...) {
      --file_depth_;
      throw;
    }
  }
  --file_depth_;
}

void Session::repeat() { execute(std::string(repeated_)); }

std::vector<std::string> Session::completions(std::string_view line) const {
  const std::string_view first = line.substr(0, line.find(' '));
  std::vector<std::string> words;
  if (first.size() == line.size() || first == "help") {
    std::ranges::transform(all_commands(), std::back_inserter(words), own_name);
  } else if (first == "info" || first == "i") {
    std::ranges::transform(info_topics(), std::back_inserter(words), own_name);
  } else {
    std::ranges::transform(context_->symbols.all_names(), std::back_inserter(words), printable);
  }
  return words;
}

}  // namespace ptxstep::debug
