// nagle CMD: runs a command under `auto`, stays beside it as its supervisor, and says what happened.
#include <fcntl.h>
#include <sys/stat.h>

#include "commands/commands.hpp"
#include "commands/voice.hpp"
#include "launch/binding.hpp"
#include "launch/job.hpp"
#include "live/job_control.hpp"
#include "policy/layers.hpp"
#include "summary/summary.hpp"
#include "supervise/page.hpp"
#include "supervise/supervisor.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"

namespace nagle {
namespace {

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
Descriptor open_json(const std::string& path, int flags) {
  if (path.empty()) return {};
  const std::string what = "write " + path;
  const Descriptor file(checked(path == "-" ? dup(STDOUT_FILENO) : open(path.c_str(), flags | O_CREAT, 0666), what));
  return Descriptor(checked(fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1), what));
}

/// One write, so that the lines of jobs that end together do not mix. A line that a full disk cut short is ended first.
void append_line(const Descriptor& file, std::string line) {
  struct stat status {};
  char last = '\n';
  if (fstat(file.get(), &status) == 0 && status.st_size > 0 && pread(file.get(), &last, 1, status.st_size - 1) == 1 &&
      last != '\n') {
    line.insert(0, 1, '\n');
  }
  write_all(file.get(), line);
}

}  // namespace

int supervise_command(const SuperviseOptions& options) {
  PolicyFlags flags = options.policy;
  flags.base = "auto";
  Policy policy;
  load_policy(flags, policy);
  require_library_for_binding(policy, options.command.front());
  Voice voice(options, policy);
  const std::vector<int> unneeded = unneeded_descriptors(voice.may_speak());
  const Descriptor json = open_json(options.json, O_WRONLY | O_TRUNC);
  const Descriptor journal = open_json(options.json_append, O_RDWR | O_APPEND);

  Command command{options.command, supervised_environment(flags, options.command.front())};
  announce_supervisor(command.environment);
  voice.announce(command.environment);
  const PagePublisher publisher;
  publisher.announce(command.environment);
  // Counting has a cost for each connection, so it is done only if somebody will read the result.
  const bool counts = voice.talks() || json || journal;
  const Time start = now();
  const std::time_t started = std::time(nullptr);
  Accountant accountant(start);
  std::optional<Delegates> delegates;
  if (counts || voice.guards_a_limit()) delegates.emplace();
  std::optional<ReportPipe> reports;
  Supervisor::Listener listener{.note = [&voice](const Note& note) { voice.say(note); }};
  if (counts) {
    reports.emplace().announce(command.environment);
    listener.read = [&](Connection& connection) {
      accountant.read(connection);
      delegates->read(connection);
    };
    listener.ended = std::bind_front(&Accountant::ended, &accountant);
  }
  const auto take_reports = [&] {
    for (const Report& report : reports ? reports->take() : std::vector<Report>{}) accountant.add(report);
  };

  // A shell that replaces itself with nagle leaves it its background jobs, which are not the command's.
  const std::vector<Process> inherited = process_tree(getpid());
  Supervisor supervisor(getpid(), policy, publisher.page(), listener);
  const std::string program(base_name(options.command.front()));
  std::optional<JobControl> control(std::in_place, listen_for_job(getpid()), supervisor,
                                    fmt::format("{}, under nagle (pid {})", program, getpid()), program);
  control->follow_outer_job();
  Job job(command, unneeded);
  for (const Process& process : inherited) {
    if (process.pid != getpid()) supervisor.exclude(process.pid);
  }
  std::optional<Exit> exit;
  while (!(exit = job.wait_for(supervisor.pause()))) {
    take_reports();
    control->step();
    supervisor.step();
    voice.watch_terminal();
    if (!delegates) continue;
    delegates->step();
    voice.warn_of_escape(delegates->busiest());
  }
  const RunEnd end{now(), exit->cpu, !exit->succeeded()};
  const std::vector<std::string> amendments = control->amendments();
  control.reset();
  supervisor.finish();
  if (delegates) {
    delegates->finish();
    voice.warn_of_escape(delegates->busiest());
  }
  if (reports) {
    take_reports();
    reports->close();
    Job::unblock_signals();
    const RunSummary summary{.command = options.command,
                             .policies = options.policy.policies,
                             .amendments = amendments,
                             .settings = supervisor.settings_for(program),
                             .started = started,
                             .status = exit->status(),
                             .elapsed = end.time - start,
                             .totals = accountant.finish(end, options.command),
                             .delegate = delegates ? delegates->busiest() : std::nullopt,
                             .drops = supervisor.bound_sockets().with_drops(),
                             .bound_settings = supervisor.bound_settings(),
                             .complete = !reports->has_gaps()};
    try {
      if (voice.tells_of(summary)) std::fputs(summary_text(summary, columns_of(STDERR_FILENO)).c_str(), stderr);
      if (json) write_all(json.get(), print_json(summary_json(summary)));
      if (journal) append_line(journal, print_json_line(summary_json(summary)));
    } catch (const Failure& failure) {
      warn(fmt::format("the summary is lost: {}", failure.what()));  // the status stays the command's
    }
  }
  exit_like(*exit);
}

}  // namespace nagle
