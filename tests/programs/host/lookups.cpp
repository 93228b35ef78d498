// Steps that turn a name into addresses.
#include <netdb.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <semaphore>

#include "host.hpp"

namespace host {
namespace {

const addrinfo kStreamHints{AI_CANONNAME, AF_UNSPEC, SOCK_STREAM, 0, 0, nullptr, nullptr, nullptr};

std::binary_semaphore notified{0};

sigevent notification_by_thread() {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD;
  event.sigev_value.sival_ptr = &notified;
  event.sigev_notify_function = [](sigval value) { static_cast<std::binary_semaphore*>(value.sival_ptr)->release(); };
  return event;
}

/// `way` is how the program learns that getaddrinfo_a is done.
addrinfo* look_up_in_background(const std::string& way, const std::string& name) {
  gaicb request{};
  request.ar_name = name.c_str();
  request.ar_request = &kStreamHints;
  std::array<gaicb*, 2> list{nullptr, &request};
  sigevent event = notification_by_thread();
  const int mode = way == "wait" ? GAI_WAIT : GAI_NOWAIT;
  need(getaddrinfo_a(mode, list.data(), 2, way == "thread" ? &event : nullptr) == 0 ? 0 : -1, "getaddrinfo_a");
  if (way == "thread") notified.acquire();
  if (way == "suspend") gai_suspend(list.data(), 2, nullptr);
  while (way == "poll" && gai_error(&request) == EAI_INPROGRESS) usleep(1000);
  return request.ar_result;
}

addrinfo* look_up(const std::string& way, const std::string& name) {
  addrinfo* results = nullptr;
  if (way == "getaddrinfo") {
    need(getaddrinfo(name.c_str(), nullptr, &kStreamHints, &results) == 0 ? 0 : -1, "getaddrinfo");
  } else {
    results = look_up_in_background(way, name);
  }
  need(results != nullptr ? 0 : -1, "resolve");
  return results;
}

/// resolve:WAY[:NAME]
void resolve(const Arguments& arguments) {
  const std::string name = arguments.text(1, "localhost");
  if (arguments.text(0) == "gethostbyname")
    return static_cast<void>(need(gethostbyname(name.c_str()) ? 0 : -1, "resolve"));
  freeaddrinfo(look_up(arguments.text(0, "getaddrinfo"), name));
}

/// say-families:WAY:NAME says the canonical name, and then 4 or 6 for each address.
void say_families(const Arguments& arguments) {
  addrinfo* results = look_up(arguments.text(0), arguments.text(1));
  std::string line = results->ai_canonname != nullptr ? results->ai_canonname : "nameless";
  for (const addrinfo* entry = results; entry != nullptr; entry = entry->ai_next)
    line += entry->ai_family == AF_INET ? " 4" : " 6";
  freeaddrinfo(results);
  say(line);
}

/// Once gai_cancel has said that a request is done, its memory is the program's again, though the notification of its
/// batch may be still to come.
void cancel_and_unmap(const Arguments& /*unused*/) {
  constexpr std::size_t kPage = 4096;
  auto* first = static_cast<gaicb*>(mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::vector<gaicb> others(2000);
  std::vector<gaicb*> list{first};
  for (gaicb& later : others) list.push_back(&later);
  for (gaicb* request : list) request->ar_name = "localhost";
  sigevent event = notification_by_thread();
  need(getaddrinfo_a(GAI_NOWAIT, list.data(), static_cast<int>(list.size()), &event) == 0 ? 0 : -1, "getaddrinfo_a");
  while (__atomic_load_n(&first->__return, __ATOMIC_ACQUIRE) == EAI_INPROGRESS) {
  }
  while (gai_cancel(first) != EAI_ALLDONE) {
  }
  freeaddrinfo(first->ar_result);
  mprotect(first, kPage, PROT_NONE);
  notified.acquire();
  for (const gaicb& later : others) freeaddrinfo(later.ar_result);
}

/// Learns from a signal that a request is done, and calls gai_cancel only once its memory has gone.
void cancel_after_signal(const Arguments& /*unused*/) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGUSR1;
  gaicb request{};
  request.ar_name = "localhost";
  gaicb* list = &request;
  need(getaddrinfo_a(GAI_NOWAIT, &list, 1, &event) == 0 ? 0 : -1, "getaddrinfo_a");
  need(sigwaitinfo(&awaited, nullptr), "sigwaitinfo");
  freeaddrinfo(request.ar_result);
  request.ar_result = static_cast<addrinfo*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  gai_cancel(&request);
}

}  // namespace

void add_lookup_steps(Steps& steps) {
  steps["resolve"] = resolve;
  steps["say-families"] = say_families;
  steps["cancel-signalled-lookup"] = cancel_after_signal;
  steps["cancel-lookup"] = cancel_and_unmap;
}

}  // namespace host
