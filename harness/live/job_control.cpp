#include "live/job_control.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "launch/preflight.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"

namespace nagle {
namespace {

/// By then the library's thread has looked, or the supervisor has stood in, and what stands in the way is known.
constexpr auto kTimeToTakeEffect = 300ms;
constexpr auto kTimeForRequest = 5s;
constexpr std::size_t kMostCallers = 16;

JobReply refusal(int status, std::string cause) {
  return {.status = status, .text = std::move(cause), .is_refusal = true};
}

/// Connections that have the same settings before the change, and the same after it.
struct Transition {
  Settings before;
  Settings after;
  std::vector<std::string> programs{};
  double connections = 0;
};

std::string describe_transitions(const std::vector<Transition>& transitions) {
  std::string text;
  std::vector<std::string> late;
  for (const auto& [before, after, programs, connections] : transitions) {
    if (transitions.size() > 1)
      text += fmt::format("{} of {}:\n", counted(connections, "connection"), join(programs, ", "));
    text += fmt::format("  before  {}\n  after   {}\n", print_settings(before).view(), print_settings(after).view());
    for (const std::string& sentence : explain_late_keys(before, after)) add_once(late, sentence + '\n');
  }
  return text + join(late, "");
}

/// The keys are tried here, since the job's privileges count and not the caller's. Throws Failure if one is refused.
std::vector<std::string> clamped_keys(const std::string& request) {
  Policy policy;
  if (const auto error = add_changes(request, policy)) throw WrongCall(error->c_str());
  const Settings settings = policy.resolve({}).settings;
  if (settings.binds()) throw Failure("source and interface cannot be given to a job that runs");
  std::vector<std::string> clamped;
  for (const auto& [key, shortfall] : shortfalls_here(settings)) {
    if (!can_be_clamped(option_of(key)) || settings[key].number == kAutotune) throw Failure(shortfall);
    clamped.push_back(shortfall);
  }
  return clamped;
}

}  // namespace

JobControl::JobControl(Descriptor listener, Supervisor& supervisor, std::string title, std::string program)
    : listener_(std::move(listener)), supervisor_(supervisor), title_(std::move(title)), program_(std::move(program)) {}

JobControl::~JobControl() {
  for (const Caller& caller : callers_) {
    if (caller.reply) send_reply(caller.socket, *caller.reply);
  }
  if (outer_ != nullptr) outer_->detach();
}

void JobControl::follow_outer_job() {
  outer_ = JobPage::attach(variable(kSharesVariable));
  take_outer_changes();
}

void JobControl::step() {
  take_outer_changes();
  accept_callers();
  // One change at a time, so that each caller hears the notes on its own.
  const auto answered = std::ranges::find_if(callers_, [](const Caller& caller) { return caller.reply.has_value(); });
  if (answered != callers_.end()) {
    if (serve(*answered)) callers_.erase(answered);
    return;
  }
  for (auto next = callers_.begin(); next != callers_.end();) {
    next = serve(*next) ? callers_.erase(next) : std::next(next);
    if (next != callers_.begin() && std::prev(next)->reply) return;
  }
}

void JobControl::take_outer_changes() {
  ChangesText text;
  if (outer_ == nullptr || outer_->version == outer_version_) return;
  const std::optional<std::uint32_t> version = outer_->read_changes(text);
  if (!version) return;
  outer_version_ = *version;
  try {
    // Those that were there before must not get above this job's own. The last is new even if it was given again.
    const std::vector<std::string> known = std::exchange(outer_layers_, {});
    for (std::string_view lines = text; !lines.empty();) {
      const std::string& layer = outer_layers_.emplace_back(take_until(lines, "\n"));
      if (lines.empty() || !contains(known, layer)) amendments_.add(layer);
    }
    supervisor_.amend(amendments_.text());
  } catch (const Failure& failure) {
    warn(printable(fmt::format("the outer job's change does not reach {}: {}", title_, failure.what())));
  }
}

void JobControl::accept_callers() {
  for (std::size_t count = callers_.size(); count < kMostCallers; ++count) {
    Descriptor caller(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!caller) return;
    if (may_change_job(caller)) {
      callers_.push_back({std::move(caller), now() + kTimeForRequest});
    } else {
      send_reply(caller, refusal(1, "the job is another user's; run this command as that user, or with sudo"));
    }
  }
}

bool JobControl::serve(Caller& caller) {
  if (caller.reply) {
    if (now() < caller.deadline) return false;
    for (const std::string& note : supervisor_.notes_on_amendment()) add_once(caller.reply->warnings, note);
    caller.reply->status = caller.reply->warnings.empty() ? 0 : 1;
    send_reply(caller.socket, *caller.reply);
    return true;
  }
  // A caller that has given up has told its user that nothing happened.
  pollfd state{caller.socket.get(), POLLIN, 0};
  if (poll(&state, 1, 0) <= 0) return now() > caller.deadline;
  if ((state.revents & POLLHUP) != 0) return true;
  std::string request(2 * sizeof(ChangesText), '\0');
  request.resize(
      static_cast<std::size_t>(std::max<ssize_t>(recv(caller.socket.get(), request.data(), request.size(), 0), 0)));
  try {
    caller.reply = change(request);
    caller.deadline = now() + kTimeToTakeEffect;
  } catch (const WrongCall& mistake) {
    send_reply(caller.socket, refusal(2, mistake.what()));
  } catch (const std::exception& error) {
    send_reply(caller.socket, refusal(1, error.what()));
  }
  return !caller.reply;
}

JobReply JobControl::change(const std::string& request) {
  if (supervisor_.has_failed()) throw Failure("this nagle is no longer supervising its command");
  Amendments amendments = amendments_;
  amendments.add(request);
  JobReply reply{.warnings = clamped_keys(request)};

  const auto before = supervisor_.settings_in_force();
  const Settings unconnected = supervisor_.settings_for(program_);
  amendments_ = std::move(amendments);
  supervisor_.amend(amendments_.text());

  std::vector<Transition> transitions;
  for (const auto& [cookie, after] : supervisor_.settings_in_force()) {
    const Transition found{*before.at(cookie).second, *after.second};
    auto same = std::ranges::find_if(
        transitions, [&](const Transition& each) { return each.before == found.before && each.after == found.after; });
    if (same == transitions.end()) same = transitions.insert(same, found);
    add_once(same->programs, after.first);
    ++same->connections;
  }
  if (transitions.empty()) transitions.push_back({unconnected, supervisor_.settings_for(program_)});
  reply.text = fmt::format("The policy of {}:\n{}", title_, describe_transitions(transitions));
  return reply;
}

}  // namespace nagle
