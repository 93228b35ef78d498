#include "supervise/page.hpp"

#include <fmt/format.h>
#include <sys/shm.h>
#include <unistd.h>

#include <random>

#include "sys/pages.hpp"

namespace nagle {

// Anybody may read it, since a process of the command may have changed its user.
PagePublisher::PagePublisher() : segment_(shmget(IPC_PRIVATE, sizeof(JobPage), 0644)) {
  if (segment_ < 0) return;
  void* memory = shmat(segment_, nullptr, 0);
  shmctl(segment_, IPC_RMID, nullptr);
  if (!is_address(memory)) return;
  page_ = new (memory) JobPage{};
  page_->token = std::random_device{}();
}

PagePublisher::~PagePublisher() {
  if (page_ != nullptr) page_->detach();
}

void PagePublisher::announce(EnvironmentChanges& environment) const {
  // A page that could not be made is named all the same, so that the library says that a total does not hold.
  environment[kSharesVariable] = page_ != nullptr ? fmt::format("{} {} {}", segment_, page_->token, geteuid()) : "none";
}

}  // namespace nagle
