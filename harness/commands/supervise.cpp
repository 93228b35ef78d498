// nagle CMD: runs a command under `auto`, stays beside it as its supervisor, and says what happened.
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "commands/commands.hpp"
#include "launch/binding.hpp"
#include "launch/job.hpp"
#include "policy/layers.hpp"
#include "summary/summary.hpp"
#include "supervise/supervisor.hpp"
#include "support/format.hpp"

namespace nagle {
namespace {

/// Decides what goes to stderr. Without a terminal that is only what the flags asked for, so that cron sends no mail.
class Voice {
 public:
  Voice(const SuperviseOptions& options, const Policy& policy) {
    // A stderr that is a TCP socket is the command's own connection.
    if (fcntl(STDERR_FILENO, F_GETFD) < 0 || read_counters(STDERR_FILENO)) return;
    may_lose_json_ = !options.json.empty();
    // No connection leaves by the wrong way in silence.
    for (const Rule* rule = policy.first_rule(); rule != nullptr; rule = rule->next) {
      if (rule->keys.binds()) asked_.insert({Key::source, Key::interface});
    }
    if (options.quiet) return;
    talks_ = options.verbose || isatty(STDERR_FILENO) != 0;
    for (const std::string& layer : options.policy.policies) {
      Policy alone;
      if (layer.empty() || alone.add_string(layer, "-p")) continue;
      const Settings settings = alone.resolve({}).settings;
      for (const Option& option : kOptions) {
        if (settings[option.key].is_set()) asked_.insert(option.key);
      }
    }
  }

  [[nodiscard]] bool talks() const { return talks_; }
  [[nodiscard]] bool may_speak() const { return talks_ || may_lose_json_ || !asked_.empty(); }

  /// Makes the library keep to the same rule.
  void announce(EnvironmentChanges& environment) const {
    if (talks_) return;
    std::string keys = ",";
    for (const Key key : asked_) keys.append(option_of(key).name) += ',';
    environment[kWarningsVariable] = keys;
  }

  void say(const Note& note) const {
    const bool was_asked = note.key ? asked_.contains(*note.key) : note.concerns_all_keys && !asked_.empty();
    // To wait for a stderr that is full would hold up the command's signals.
    pollfd room{STDERR_FILENO, POLLOUT, 0};
    if ((talks_ || was_asked) && poll(&room, 1, 200) > 0) warn(printable(note.text));
  }

 private:
  bool talks_ = false;
  bool may_lose_json_ = false;
  std::set<Key> asked_;
};

/// The descriptors that this process was started with, less those that it will write to. Regular files stay open too,
/// since closing one would drop the locks that the caller took before it executed nagle.
std::vector<int> unneeded_descriptors(bool needs_stderr) {
  std::vector<int> descriptors = own_descriptors();
  std::erase_if(descriptors, [=](int fd) {
    struct stat status {};
    return fstat(fd, &status) != 0 || S_ISREG(status.st_mode) || (fd == STDERR_FILENO && needs_stderr);
  });
  return descriptors;
}

/// Opened before the command starts, so that a wrong path costs no run. It stays clear of the standard numbers.
Descriptor open_json(const std::string& path) {
  if (path.empty()) return {};
  const std::string what = "write " + path;
  const Descriptor file(
      checked(path == "-" ? dup(STDOUT_FILENO) : open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666), what));
  return Descriptor(checked(fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1), what));
}

}  // namespace

int supervise_command(const SuperviseOptions& options) {
  PolicyFlags flags = options.policy;
  flags.base = "auto";
  Policy policy;
  load_policy(flags, policy);
  require_library_for_binding(policy, options.command.front());
  const Voice voice(options, policy);
  const std::vector<int> unneeded = unneeded_descriptors(voice.may_speak());
  const Descriptor json = open_json(options.json);

  Command command{options.command, supervised_environment(flags, options.command.front())};
  announce_supervisor(command.environment);
  voice.announce(command.environment);
  const SharePublisher shares(policy);
  shares.announce(command.environment);
  // Counting has a cost for each connection, so it is done only if somebody will read the result.
  Accountant accountant;
  std::optional<ReportPipe> reports;
  Supervisor::Listener listener{.note = [&voice](const Note& note) { voice.say(note); }};
  if (voice.talks() || json) {
    reports.emplace().announce(command.environment);
    listener.read = std::bind_front(&Accountant::read, &accountant);
    listener.ended = std::bind_front(&Accountant::ended, &accountant);
  }
  const auto take_reports = [&] {
    for (const Report& report : reports ? reports->take() : std::vector<Report>{}) accountant.add(report);
  };

  // A shell that replaces itself with nagle leaves it its background jobs, which are not the command's.
  const std::vector<Process> inherited = process_tree(getpid());
  const Clock::time_point start = Clock::now();
  Job job(command, unneeded);
  Supervisor supervisor(getpid(), policy, shares.page(), listener);
  for (const Process& process : inherited) {
    if (process.pid != getpid()) supervisor.exclude(process.pid);
  }
  std::optional<Exit> exit;
  while (!(exit = job.wait_for(supervisor.pause()))) {
    take_reports();
    supervisor.step();
  }
  const Seconds elapsed = Clock::now() - start;
  supervisor.finish();
  if (reports) {
    take_reports();
    reports->close();
    Job::unblock_signals();
    const RunSummary summary{options.command, exit->status(), elapsed, accountant.finish(), !reports->has_gaps()};
    try {
      if (voice.talks()) std::fputs(summary_text(summary).c_str(), stderr);
      if (json) write_all(json.get(), summary_json(summary));
    } catch (const Failure& failure) {
      warn(fmt::format("the summary is lost: {}", failure.what()));  // the status stays the command's
    }
  }
  exit_like(*exit);
}

}  // namespace nagle
