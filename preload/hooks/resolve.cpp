// The calls that turn a name into addresses.
#include <netdb.h>

#include "connection/changes.hpp"
#include "hooks/time64.hpp"
#include "runtime/lookups.hpp"
#include "runtime/names.hpp"
#include "runtime/real.hpp"

using namespace nagle;

namespace {

hostent* remembered(const char* name, hostent* entry) {
  if (entry == nullptr || (entry->h_addrtype != AF_INET && entry->h_addrtype != AF_INET6)) return entry;
  for (char** address = entry->h_addr_list; *address != nullptr; ++address) {
    names::remember(name, Address::from(entry->h_addrtype, *address));
  }
  return entry;
}

template <class Block>
std::span<Block* const> list_of(Block* const* requests, int count) {
  return {requests, static_cast<std::size_t>(std::max(count, 0))};
}

int after_suspend(const gaicb* const* requests, int count, int result) {
  for (const gaicb* request : list_of(requests, count)) {
    if (request != nullptr) lookups::status_of(const_cast<gaicb*>(request));
  }
  return result;
}

}  // namespace

NAGLE_HOOK int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** results) {
  changes::catch_up();
  return lookups::look_up_with(name, service, hints, results,
                               [=](const addrinfo* given) { return REAL(getaddrinfo)(name, service, given, results); });
}

NAGLE_HOOK int getaddrinfo_a(int mode, gaicb* requests[], int count, sigevent* notification) {
  return lookups::start_with(mode, list_of(requests, count), notification,
                             [=](sigevent* given) { return REAL(getaddrinfo_a)(mode, requests, count, given); });
}

NAGLE_HOOK int gai_error(gaicb* request) noexcept { return lookups::status_of(request); }

NAGLE_HOOK int gai_cancel(gaicb* request) noexcept { return lookups::cancel(request); }

NAGLE_HOOK int gai_suspend(const gaicb* const requests[], int count, const timespec* timeout) {
  return after_suspend(requests, count, REAL(gai_suspend)(requests, count, timeout));
}

#if NAGLE_HAS_TIME64_NAMES
NAGLE_HOOK int __gai_suspend_time64(const gaicb* const requests[], int count, const void* timeout) {
  return after_suspend(requests, count, REAL(__gai_suspend_time64)(requests, count, timeout));
}
#endif

NAGLE_HOOK hostent* gethostbyname(const char* name) { return remembered(name, REAL(gethostbyname)(name)); }

NAGLE_HOOK hostent* gethostbyname2(const char* name, int family) {
  if (!lookups::rules_out(name, family)) return remembered(name, REAL(gethostbyname2)(name, family));
  h_errno = NO_DATA;
  return nullptr;
}

NAGLE_HOOK int gethostbyname_r(const char* name, hostent* entry, char* room, size_t size, hostent** result,
                               int* cause) {
  const int error = REAL(gethostbyname_r)(name, entry, room, size, result, cause);
  if (error == 0) remembered(name, *result);
  return error;
}

NAGLE_HOOK int gethostbyname2_r(const char* name, int family, hostent* entry, char* room, size_t size, hostent** result,
                                int* cause) {
  if (lookups::rules_out(name, family)) {
    *result = nullptr;
    *cause = NO_DATA;
    return 0;
  }
  const int error = REAL(gethostbyname2_r)(name, family, entry, room, size, result, cause);
  if (error == 0) remembered(name, *result);
  return error;
}
