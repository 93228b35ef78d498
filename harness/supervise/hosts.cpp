#include "supervise/hosts.hpp"

#include <fcntl.h>
#include <netdb.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "support/lists.hpp"

namespace nagle {
namespace {

constexpr std::size_t kMostNames = 64;

struct Answer {
  Address address;
  std::size_t name;
};

[[noreturn]] void resolve_each(const std::vector<std::string>& names, int output) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  for (std::size_t name = 0; name < names.size(); ++name) {
    addrinfo* list = nullptr;
    if (getaddrinfo(names[name].c_str(), nullptr, &hints, &list) != 0) continue;
    for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
      const Answer answer{Endpoint::from(entry->ai_addr, entry->ai_addrlen).value_or(Endpoint{}).address, name};
      if (write(output, &answer, sizeof answer) < 0) _exit(1);
    }
    freeaddrinfo(list);
  }
  _exit(0);
}

}  // namespace

HostNames::HostNames(const Policy& policy) {
  for (const Rule* rule = policy.first_rule(); rule != nullptr; rule = rule->next) {
    for (const std::string_view host : rule->conditions.hosts) {
      if (Address::parse(host) || host.find_first_not_of("0123456789.*?") == host.npos) continue;
      if (host.find_first_of("*?[") == host.npos && names_.size() < kMostNames) {
        add_once(names_, std::string(host));
      } else if (left_out_.empty()) {
        left_out_ = host;
      }
    }
  }
}

std::string HostNames::name_of(const Address& address) {
  std::string text = address.print().c_str();
  if (const auto known = name_at_.find(text); known != name_at_.end()) return names_[known->second];
  if (!names_.empty() && !answers_ && Clock::now() >= next_lookup_) {
    next_lookup_ = Clock::now() + 1min;
    Pipe pipe;
    child_ = fork();
    if (child_ == 0) resolve_each(names_, pipe.writer.get());
    answers_ = std::move(pipe.reader);
    fcntl(answers_.get(), F_SETFL, O_NONBLOCK);
  }
  return text;
}

bool HostNames::update() {
  bool is_new = false;
  for (Answer answer{}; answers_;) {
    const ssize_t count = read(answers_.get(), &answer, sizeof answer);
    if (count == 0) end_lookup();
    if (count != sizeof answer) break;
    is_new |= name_at_.try_emplace(answer.address.print().c_str(), answer.name).second;
  }
  return is_new;
}

void HostNames::end_lookup() {
  // If the child has been reaped with the command's orphans, its pid may be another's by now.
  if (child_ > 0 && waitpid(child_, nullptr, WNOHANG) == 0 && kill(child_, SIGKILL) == 0) waitpid(child_, nullptr, 0);
  child_ = 0;
  answers_.close();
}

}  // namespace nagle
