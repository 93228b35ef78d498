#include "runtime/lookups.hpp"

#include "policy/values.hpp"
#include "runtime/log.hpp"
#include "runtime/names.hpp"
#include "runtime/process.hpp"
#include "runtime/real.hpp"
#include "runtime/rules.hpp"
#include "runtime/spare_stack.hpp"
#include "sys/pages.hpp"

namespace nagle::lookups {
namespace {

using namespace std::chrono_literals;

std::optional<Endpoint> endpoint_of(const addrinfo& entry) { return Endpoint::from(entry.ai_addr, entry.ai_addrlen); }

bool is_ipv4(const addrinfo& entry) { return endpoint_of(entry).value_or(Endpoint{}).address.is_v4(); }

/// Moves one family to the front, and keeps the order within each. libc frees the entries one by one.
void put_first(bool ipv4, addrinfo*& results) {
  addrinfo* const old_head = results;
  addrinfo* others = nullptr;
  addrinfo** front_end = &results;
  addrinfo** others_end = &others;
  for (addrinfo* entry = old_head; entry != nullptr; entry = entry->ai_next) {
    addrinfo**& end = is_ipv4(*entry) == ipv4 ? front_end : others_end;
    *end = entry;
    end = &entry->ai_next;
  }
  *others_end = nullptr;
  *front_end = others;
  std::swap(results->ai_canonname, old_head->ai_canonname);  // only the first entry has it
}

[[gnu::noinline]] void apply_preference(const char* name, addrinfo*& results) {
  const Endpoint usual = endpoint_of(*results).value_or(Endpoint{});
  Subject subject{.host = name, .peer = usual.address};
  if (usual.port != 0) subject.port = usual.port;
  if (const std::optional<Family> family = rules::settings_for(subject).preferred_family())
    put_first(family == Family::ipv4, results);
}

/// `results` may get another head.
void answered(const char* name, const addrinfo* hints, addrinfo*& results) {
  if (name == nullptr) return;
  bool has_both_families = false;
  for (const addrinfo* entry = results; entry != nullptr; entry = entry->ai_next) {
    if (const std::optional<Endpoint> endpoint = endpoint_of(*entry)) names::remember(name, endpoint->address);
    has_both_families |= is_ipv4(*entry) != is_ipv4(*results);
  }
  const bool for_listening = hints != nullptr && (hints->ai_flags & AI_PASSIVE) != 0;
  if (has_both_families && !for_listening && process::may_act()) apply_preference(name, results);
}

bool is_other(int family, int only) { return only != AF_UNSPEC && family == (only == AF_INET ? AF_INET6 : AF_INET); }

/// The one family in which the name may be looked up, or AF_UNSPEC. An address that is written out needs no look-up.
[[gnu::noinline]] int family_for(const char* name, const char* service) {
  if (name == nullptr || !process::may_act() || !rules::writes(Key::family)) return AF_UNSPEC;
  const std::string_view text = name;
  if (text.find(':') != std::string_view::npos || text.find_first_not_of("0123456789.") == std::string_view::npos)
    return AF_UNSPEC;
  Subject subject{.host = text};
  if (const Parsed<std::int64_t> port = parse_number(service != nullptr ? service : "");
      port && port.value <= UINT16_MAX)
    subject.port = static_cast<std::uint16_t>(port.value);
  const std::optional<Family> family = rules::settings_for(subject).only_family();
  if (!family) return AF_UNSPEC;
  if (log::enabled()) {
    on_spare_stack([&] {
      log::note(
          Message::of("family: ", Quoted{text}, " is looked up in IPv", family == Family::ipv4 ? '4' : '6', " alone"));
    });
  }
  return family == Family::ipv4 ? AF_INET : AF_INET6;
}

/// libc's own thread reads a request's hints, which are the program's memory and cannot safely be replaced.
void warn_of_both_families(std::span<gaicb* const> requests) {
  for (const gaicb* request : requests) {
    if (request == nullptr || family_for(request->ar_name, request->ar_service) == AF_UNSPEC) continue;
    return on_spare_stack([] {
      log::warn(Key::family, "family acts only as prefer here: the program looks names up with getaddrinfo_a");
    });
  }
}

/// The program's own SIGEV_THREAD notification, which comes after ours.
struct Notice {
  void (*function)(sigval);
  sigval value;
};

struct Request {
  gaicb* block;  ///< null if the place is free
  const Notice* notice;
  bool in_hand;  ///< a thread is dealing with its answer
};

/// Guarded by process::lock. A request that the program never asks about stays, so once this is full the oldest goes.
struct Requests {
  static constexpr std::size_t kSize = 16'384;

  std::size_t added;
  std::array<Request, kSize> places;

  std::span<Request> used() { return std::span{places}.first(std::min(added, kSize)); }

  Request* find(const gaicb* block) {
    const auto found = std::ranges::find(used(), block, &Request::block);
    return found == used().end() ? nullptr : &*found;
  }
};

constinit std::atomic<Requests*> open_requests{nullptr};

void add_requests(std::span<gaicb* const> blocks, const Notice* notice) {
  const LockGuard guard(process::lock);
  Requests* requests = mapped_once(open_requests);
  for (gaicb* block : blocks) {
    if (block == nullptr || requests == nullptr) continue;
    Request* place = requests->find(block);
    if (place == nullptr) place = requests->find(nullptr);
    if (place == nullptr) place = &requests->places[requests->added++ % Requests::kSize];
    *place = {block, notice, false};
  }
}

void forget_requests(std::span<gaicb* const> blocks) {
  Requests* requests = open_requests;
  const LockGuard guard(process::lock);
  for (const gaicb* block : blocks) {
    if (Request* place = requests != nullptr ? requests->find(block) : nullptr) *place = {};
  }
}

/// Null if the request has been dealt with. While another thread is at it this waits, since the caller will go on to
/// read the list; but not for ever, since a fork may have left that thread behind.
Request* take_in_hand(Requests& requests, const gaicb* block) {
  FutexWord never{0};
  for (const Time limit = now() + 1s; now() < limit; futex_wait(never, 0, 50us)) {
    const LockGuard guard(process::lock);
    Request* request = requests.find(block);
    if (request == nullptr || !std::exchange(request->in_hand, true)) return request;
  }
  return nullptr;
}

void finish_request(gaicb* block) {
  Requests* requests = open_requests;
  if (requests == nullptr || process::sandboxed) return;
  const KeepErrno keep;
  const SignalsBlocked blocked;
  Request* request = take_in_hand(*requests, block);
  if (request == nullptr) return;
  if (REAL(gai_error)(block) == 0) answered(block->ar_name, block->ar_request, block->ar_result);
  const LockGuard guard(process::lock);
  *request = {};
}

gaicb* next_request_of(const Notice* notice, std::size_t& cursor) {
  Requests* requests = open_requests;
  const LockGuard guard(process::lock);
  while (requests != nullptr && cursor < requests->used().size()) {
    if (const Request& request = requests->places[cursor++]; request.notice == notice) return request.block;
  }
  return nullptr;
}

void on_notice(sigval ours) {
  auto* notice = static_cast<Notice*>(ours.sival_ptr);
  for (std::size_t cursor = 0; gaicb* block = next_request_of(notice, cursor);) finish_request(block);
  const Notice own = *notice;
  unmap_pages(notice);
  own.function(own.value);
}

}  // namespace

int look_up_with(const char* name, const char* service, const addrinfo* hints, addrinfo** results,
                 FunctionRef<int(const addrinfo*)> call) {
  const int family = family_for(name, service);
  addrinfo narrowed = hints != nullptr ? *hints : addrinfo{};
  // A program that asks for IPv4 addresses in mapped form could not use them in any other.
  const bool is_mapped = family == AF_INET && narrowed.ai_family == AF_INET6 && (narrowed.ai_flags & AI_V4MAPPED) != 0;
  const bool narrows = family != AF_UNSPEC && !is_mapped && (narrowed.ai_flags & AI_NUMERICHOST) == 0;
  if (narrows && is_other(narrowed.ai_family, family)) return EAI_NONAME;
  // With one family AI_ADDRCONFIG would fail even localhost on a machine that is offline.
  narrowed.ai_flags &= ~(AI_ADDRCONFIG | AI_V4MAPPED | AI_ALL);
  if (narrowed.ai_family == AF_UNSPEC) narrowed.ai_family = family;
  const int error = call(narrows ? &narrowed : hints);
  if (error == 0) answered(name, hints, *results);
  return error;
}

bool rules_out(const char* name, int family) { return is_other(family, family_for(name, nullptr)); }

int start_with(int mode, std::span<gaicb* const> requests, sigevent* notification, FunctionRef<int(sigevent*)> call) {
  if (process::sandboxed || (mode != GAI_WAIT && mode != GAI_NOWAIT)) return call(notification);
  warn_of_both_families(requests);
  const int way = mode == GAI_NOWAIT && notification != nullptr ? notification->sigev_notify : SIGEV_NONE;
  if (way == SIGEV_SIGNAL) {
    // No hook sees the program take the signal, after which it may free the answer at any time.
    forget_requests(requests);
    return call(notification);
  }
  Notice* notice = way == SIGEV_THREAD ? map_pages<Notice>() : nullptr;
  sigevent ours{};
  if (notice != nullptr) {
    *notice = {notification->sigev_notify_function, notification->sigev_value};
    ours = *notification;
    ours.sigev_notify_function = on_notice;
    ours.sigev_value.sival_ptr = notice;
  }
  add_requests(requests, notice);
  const int result = call(notice != nullptr ? &ours : notification);
  if (mode != GAI_WAIT) return result;
  for (gaicb* request : requests) {
    if (request != nullptr) status_of(request);
  }
  return result;
}

int status_of(gaicb* request) {
  const int status = REAL(gai_error)(request);
  if (status != EAI_INPROGRESS) finish_request(request);
  return status;
}

int cancel(gaicb* request) {
  const int result = REAL(gai_cancel)(request);
  if (result != EAI_NOTCANCELED && request != nullptr) finish_request(request);
  return result;
}

}  // namespace nagle::lookups
