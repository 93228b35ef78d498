// The calls that turn a name into addresses.
#include <netdb.h>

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

}  // namespace

NAGLE_HOOK int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** results) {
  const int error = REAL(getaddrinfo)(name, service, hints, results);
  for (const addrinfo* entry = error == 0 && name != nullptr ? *results : nullptr; entry != nullptr;
       entry = entry->ai_next) {
    if (const auto endpoint = Endpoint::from(entry->ai_addr, entry->ai_addrlen))
      names::remember(name, endpoint->address);
  }
  return error;
}

NAGLE_HOOK hostent* gethostbyname(const char* name) { return remembered(name, REAL(gethostbyname)(name)); }

NAGLE_HOOK hostent* gethostbyname2(const char* name, int family) {
  return remembered(name, REAL(gethostbyname2)(name, family));
}

NAGLE_HOOK int gethostbyname_r(const char* name, hostent* entry, char* room, size_t size, hostent** result,
                               int* cause) {
  const int error = REAL(gethostbyname_r)(name, entry, room, size, result, cause);
  if (error == 0) remembered(name, *result);
  return error;
}

NAGLE_HOOK int gethostbyname2_r(const char* name, int family, hostent* entry, char* room, size_t size, hostent** result,
                                int* cause) {
  const int error = REAL(gethostbyname2_r)(name, family, entry, room, size, result, cause);
  if (error == 0) remembered(name, *result);
  return error;
}
