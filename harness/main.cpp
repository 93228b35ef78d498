// The command line. It is all in this file because CLI11 is slow to compile.
#include <CLI/CLI.hpp>
#include <csignal>
#include <functional>

#include "commands/commands.hpp"
#include "commands/usage.hpp"
#include "launch/witness.hpp"
#include "policy/values.hpp"
#include "support/environment.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "support/process.hpp"
#include "support/procfs.hpp"

namespace nagle {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongCall = 2;
/// `nagle CMD`, `run` and `lab` end with their command's status, so their own failures take the one that env uses.
constexpr int kWrapperFailed = 125;

constexpr const char* kIntroduction =
    R"(Put nagle before a slow command. It tunes the command's connections, and says where the time went.

  nagle borg create ssh://host/./repo::today ~          as fast as the link allows
  nagle -p background rsync -a photos/ host:photos/     give way to other traffic
  nagle -p upload=8Mbit rclone copy photos remote:      keep to a rate, in total
  nagle attach -p upload=20Mbit PID                     change that while it runs
)";

using Action = std::function<int()>;

std::string policy_help() {
  Rows profiles;
  for (const Profile& profile : kProfiles) {
    const PolicyText keys = print_settings(profile.settings);
    profiles.push_back(
        {"", std::string(profile.name), keys.view() == profile.name ? std::string(profile.help) : keys.c_str()});
  }
  Rows keys;
  keys.reserve(kOwnKeys.size());
  for (const Option& option : kOwnKeys) keys.push_back({"", std::string(option.name), std::string(option.values)});
  return "A POLICY is a profile and key=value items, such as lossy,max_rate=20Mbit.\n\nProfiles:\n" +
         format_table(profiles, "lll") + "\nKeys (each also takes keep):\n" + format_table(keys, "lll") +
         "\nAn integer socket option goes by its C name, as in IP_TTL=9; `nagle check --help` lists them.\n";
}

std::string integer_options_help() {
  Rows rows;
  rows.reserve(kIntegerOptions.size());
  for (const Option& option : kIntegerOptions) rows.push_back({"", std::string(option.name), std::string(option.help)});
  return format_table(rows, "lll") + "The C name of a key's own option, such as TCP_NODELAY, means that key.\n";
}

/// Adds a subcommand that, once parsed, leaves its call in `action`.
template <class Options>
std::pair<CLI::App&, Options&> add(CLI::App& app, Action& action, int (*function)(const Options&),
                                   const std::string& name, const std::string& summary) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand(name, summary)->group("Commands")->footer("");
  command->callback([&action, function, options] { action = [function, options] { return function(*options); }; });
  return {*command, *options};
}

/// `usage` is as --help shows it, such as "--runs N", or an operand's name. A list takes one value each time.
CLI::Option* add_option(CLI::App& command, std::string_view usage, auto& value, const std::string& help) {
  const std::string name(take_until(usage, " "));
  return command.add_option(name, value, help)
      ->option_text(usage.empty() ? " " : std::string(usage))
      ->allow_extra_args(false);
}

std::string examples(std::initializer_list<std::string_view> calls) {
  std::string text = "Examples:\n";
  for (const std::string_view call : calls) text += fmt::format("  nagle {}\n", call);
  return text + '\n';
}

/// CLI11's own range check would call "abc" out of range, and it reads "010" as 8.
CLI::Validator whole_number(int least, int most, const std::string& kind = "") {
  return {[=](std::string& text) {
            const Parsed<std::int64_t> number = parse_number(text);
            if (!number || number.value < least || number.value > most) {
              return fmt::format("'{}' is not {}", text,
                                 kind.empty() ? fmt::format("a whole number from {} to {}", least, most) : kind);
            }
            text = std::to_string(number.value);
            return std::string();
          },
          ""};
}

CLI::Validator process_id() { return whole_number(1, INT32_MAX, "a process id; `nagle status` lists them"); }

void add_policy_flags(CLI::App& command, PolicyFlags& flags) {
  add_option(command, "-p,--policy POLICY", flags.policies,
             "Policy on top of the config files and NAGLE_POLICY; repeatable");
  add_option(command, "--config FILE", flags.config, "Read this file instead of the usual ones");
}

void add_outputs(CLI::App& command, std::string& json, std::string* html) {
  add_option(command, "--json FILE", json, "Write the results as JSON; - is stdout");
  if (html != nullptr) add_option(command, "--html FILE", *html, "Write a page with plots");
}

/// `after_dashes` is kept from CLI11, which would read "[a,b]" or "++" in it as its own syntax.
void add_command_line(CLI::App& command, std::vector<std::string>& words,
                      const std::vector<std::string>& after_dashes) {
  command.add_option("CMD", words, "The command and its arguments, after -- (required)")->option_text("...");
  command.positionals_at_end();
  command.parse_complete_callback([&words, &after_dashes, name = command.get_name()] {
    if (!words.empty() && !after_dashes.empty()) {
      if (words.front().find_first_of("/{") == std::string::npos && !find_program(words.front())) {
        throw CannotExecute(words.front(), ENOENT,
                            name == "lab" ? "a link follows --link" : "a policy follows -p, as one word");
      }
      words.emplace_back("--");
    }
    words.insert(words.end(), after_dashes.begin(), after_dashes.end());
    if (words.empty()) throw CLI::ValidationError(fmt::format("{0} needs a command: nagle {0} -- CMD...", name));
  });
}

void define(CLI::App& app, Action& action, const std::vector<std::string>& after_dashes) {
  {
    auto [command, options] = add(app, action, run_command, "run", "Run a command under the library");
    add_policy_flags(command, options.policy);
    command.add_flag("--stats", options.stats, "Afterwards, describe each TCP connection on stderr");
    add_command_line(command, options.command, after_dashes);
    command.footer(examples({"run -- rsync -a photos/ host:photos/", "run -p lossy --stats -- scp big.tar host:"}) +
                   "With no policy, a connection gets auto,tos=none.\n" + policy_help());
  }
  {
    auto [command, options] = add(app, action, check_command, "check", "Validate a policy and show what it sets");
    add_policy_flags(command, options.policy);
    add_option(command, "--program NAME", options.program, "As for this program");
    add_option(command, "--to HOST:PORT", options.to, "As for a connection to this place");
    command.footer(examples({"check -p bulk,sndbuf=4M", "check --program ssh --to backup.example.org:22"}) +
                   policy_help() + integer_options_help());
  }
  {
    auto [command, options] = add(app, action, measure::command, "measure", "Time a command with and without policies");
    add_option(command, "-p,--policy POLICY", options.plan.policies,
               "Policy to compare with off; repeatable (default: bulk and auto)");
    add_option(command, "--runs N", options.plan.runs, "Timed runs of each variant (default: 5)")
        ->transform(whole_number(1, 100'000));
    add_option(command, "--warmup N", options.plan.warmup, "Untimed runs of each variant (default: 0)")
        ->transform(whole_number(0, 100'000));
    add_option(command, "--prepare SH", options.plan.prepare, "Shell command to run, untimed, before each run");
    add_option(command, "--input FILE", options.plan.input, "The command's stdin (default: /dev/null)");
    add_option(command, "--scan NAME=a,b", options.scans, "Put each value in place of {NAME}; repeatable");
    add_option(command, "--serve SH", options.plan.serve, "Server or tunnel to keep running under each policy");
    add_outputs(command, options.json, &options.html);
    add_command_line(command, options.plan.command, after_dashes);
    command.footer(examples({"measure -p bulk -p lossy --input big.tar -- ssh host 'cat >/dev/null'",
                             "measure --prepare 'ssh host rm -rf copy' -- rsync -a photos/ host:copy/",
                             "measure -p 'sndbuf={size}' --scan size=64K,1M,auto -- scp big.tar host:"}) +
                   policy_help());
  }
  {
    auto [command, options] = add(app, action, tune::command, "tune", "Find why ssh to a host is slow, and the cure");
    add_option(command, "--budget TIME", options.budget, "The longest to take (default: 60s)");
    add_option(command, "--ssh SH", options.ssh, "The ssh command, such as 'ssh -p 2222 -i key'");
    command.add_flag("--save", options.save, "Write the policy to this host's section of your config");
    add_outputs(command, options.json, &options.html);
    add_option(command, "HOST", options.host, "As you would give it to ssh")->required();
    command.footer(examples({"tune backup.example.org", "tune --ssh 'ssh -p 2222' --budget 30s --save me@host"}));
  }
  {
    auto [command, options] = add(app, action, status_command, "status", "List live connections and what limits each");
    command.add_flag("--watch", options.watch, "Redraw every second, grouped by program and peer");
    add_outputs(command, options.json, nullptr);
    add_option(command, "PID", options.pid, "Only this process and its descendants")->transform(process_id());
  }
  {
    auto [command, options] =
        add(app, action, attach_command, "attach", "Change the policy of a running job or process");
    add_option(command, "-p,--policy POLICY", options.policy.policies, "The policy to apply; repeatable");
    command.add_flag("--follow", options.follow,
                     "Stay, and supervise later connections too, under auto and the config");
    add_option(command, "--config FILE", options.policy.config, "With --follow: read this file, not the usual ones");
    add_option(command, "PID", options.pid, "The process, with its descendants; under nagle, its whole job")
        ->required()
        ->transform(process_id());
    command.footer(
        examples({"attach -p upload=20Mbit \"$(pgrep -o borg)\"", "attach -p lossy \"$(pgrep -o rsync)\"",
                  "attach --follow \"$(pgrep -o sshd)\""}) +
        "A job that was started as `nagle CMD`, or that --follow follows, takes POLICY as its strongest layer.\n"
        "Any other process has its open sockets set once, from outside, which not every key can be.\n" +
        policy_help());
  }
  {
    auto [command, options] = add(app, action, lab_command, "lab", "Run a command at one end of an emulated link");
    add_option(command, "--link LINK", options.link, "A preset and keys, such as lossy,rtt=80ms (default: lan)");
    add_option(command, "--far SH", options.far, "Shell command to keep running on the host 'lab'");
    add_option(command, "--far-policy POLICY", options.far_policies,
               "Policy for the sshd and --far on 'lab'; repeatable");
    add_command_line(command, options.command, after_dashes);
    command.footer(
        examples({"lab --link lossy -- nagle tune lab", "lab --link dsl --far 'iperf3 -s' -- iperf3 -c lab"}) +
        link_help());
  }
}

/// The flags of `nagle CMD`.
void define_flags(CLI::App& app, SuperviseOptions& options) {
  add_policy_flags(app, options.policy);
  CLI::Option* quiet = app.add_flag("-q,--quiet", options.quiet, "Print no summary and no warnings");
  app.add_flag("-v,--verbose", options.verbose, "Print them even if stderr is no terminal, or nothing was slow")
      ->excludes(quiet);
  add_option(app, "--json FILE", options.json, "Write the summary as JSON; - is stdout");
  add_option(app, "--json-append FILE", options.json_append, "Add the summary to FILE as one line of JSON");
}

Subcommand grammar_of(const CLI::App& command) {
  std::vector<Parameter> parameters;
  for (const CLI::Option* option : command.get_options()) {
    const auto note = [&](const std::string& name) {
      parameters.push_back({name, option->get_option_text(), option->get_description()});
    };
    if (option->get_positional()) note(option->get_name(true));
    for (const std::string& name : option->get_snames()) note('-' + name);
    for (const std::string& name : option->get_lnames()) note("--" + name);
  }
  return {command.get_name(), command.get_description(), parameters};
}

Grammar whole_grammar(const CLI::App& app) {
  return {grammar_of(app), map_each(app.get_subcommands({}), [](const CLI::App* each) { return grammar_of(*each); })};
}

/// Sets `wrapper` once it is known that the call ends with another command's status.
int dispatch(std::vector<std::string> words, bool& wrapper) {
  const std::string name = words.empty() ? "" : words.front();
  wrapper = name == "run" || name == "lab";
  std::vector<std::string> after_dashes;
  if (const auto dashes = std::ranges::find(words, "--"); (wrapper || name == "measure") && dashes != words.end()) {
    after_dashes.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }

  CLI::App app(kIntroduction, "nagle");
  app.set_version_flag("--version", "nagle " NAGLE_VERSION);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND | CMD...");
  app.require_subcommand(0, 1);
  Action action;
  define(app, action, after_dashes);
  SuperviseOptions supervised;
  define_flags(app, supervised);
  const Grammar grammar = whole_grammar(app);
  if (name == "--complete") {
    std::fputs(complete(grammar, std::span(words).subspan(1)).c_str(), stdout);
    return 0;
  }
  app.footer(
      "The options are for `nagle CMD...`. `nagle check --help` lists the profiles and keys of a POLICY.\n"
      "nagle-ssh, nagle-rsync and nagle-borg are `nagle run` for those programs.\n"
      "See `nagle COMMAND --help` and `man nagle`.");
  supervised.command = take_command(grammar, words);
  wrapper = wrapper || !supervised.command.empty();
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw WrongCall(explain_mistake(grammar, words).value_or(fmt::format("{}; see --help", error.what())));
  }
  if (!supervised.command.empty()) return supervise_command(supervised);
  if (action) return action();
  if (name.size() > 1 && name != "--") throw WrongCall("the flags need a command after them: nagle [FLAG]... CMD...");
  std::fputs(app.help().c_str(), stderr);
  return kWrongCall;
}

int report_failure(const std::exception& error, int status) {
  std::fflush(stdout);
  std::fputs(("nagle: " + printable(error.what(), true) + '\n').c_str(), stderr);
  return status;
}

int run_main(std::string_view called_as, std::vector<std::string> words) {
  if (called_as == Witness::kName && words.size() == 1) Witness::run(static_cast<pid_t>(number_in(words.front())));
  if (called_as == "nagle-ssh" || called_as == "nagle-rsync" || called_as == "nagle-borg") {
    words.insert(words.begin(), {"run", "--", std::string(called_as.substr(called_as.find('-') + 1))});
  }
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.insert(words.begin() + (words.empty() ? 0 : 1), "--help");
  }
  bool wrapper = false;
  try {
    const int status = dispatch(std::move(words), wrapper);
    checked(std::fflush(stdout), "write to stdout");
    return status;
  } catch (const Interrupted& interrupted) {
    exit_like({interrupted.signal});
  } catch (const CannotExecute& error) {
    return report_failure(error, wrapper ? error.status : kFailed);
  } catch (const WrongCall& error) {
    return report_failure(error, wrapper ? kWrapperFailed : kWrongCall);
  } catch (const std::exception& error) {
    return report_failure(error, wrapper ? kWrapperFailed : kFailed);
  }
}

}  // namespace
}  // namespace nagle

int main(int argc, char** argv) {
  if (argc < 1) return nagle::kWrongCall;
  return nagle::run_main(nagle::base_name(argv[0]), {argv + 1, argv + argc});
}
