#include "drive/job_page.hpp"

#include <sys/shm.h>
#include <unistd.h>

#include "policy/values.hpp"
#include "sys/pages.hpp"

namespace nagle {

std::optional<Message> add_changes(std::string_view lines, Policy& policy) {
  while (!lines.empty()) {
    if (const auto error = policy.add_string(take_until(lines, "\n"), kChangesSource)) return error;
  }
  return std::nullopt;
}

const JobPage* JobPage::attach(std::string_view variable) {
  const Parsed<std::int64_t> segment = parse_number(take_until(variable, " "));
  const Parsed<std::int64_t> token = parse_number(take_until(variable, " "));
  const Parsed<std::int64_t> user = parse_number(variable);
  if (!segment || !token || !user) return nullptr;
  const KeepErrno keep;
  const auto* page = static_cast<const JobPage*>(shmat(static_cast<int>(segment.value), nullptr, SHM_RDONLY));
  if (!is_address(page)) return nullptr;
  // Once the supervisor has ended, another user could make a segment with its number and its token. In a user
  // namespace of its own a process knows the maker by another number, but still as itself.
  shmid_ds status{};
  const bool is_trusted = shmctl(static_cast<int>(segment.value), IPC_STAT, &status) == 0 &&
                          (status.shm_perm.cuid == user.value || status.shm_perm.cuid == geteuid());
  if (is_trusted && status.shm_segsz == sizeof(JobPage) && page->token == token.value) return page;
  page->detach();
  return nullptr;
}

void JobPage::detach() const {
  const KeepErrno keep;
  shmdt(this);
}

std::optional<std::uint32_t> JobPage::read_changes(ChangesText& text) const {
  const std::uint32_t read = version;
  text.clear();
  for (const char letter : changes[read % 2]) {
    if (letter == 0) break;
    text.add(letter);
  }
  return version == read ? std::optional(read) : std::nullopt;
}

void JobPage::publish_changes(const ChangesText& text) {
  std::copy_n(text.c_str(), text.view().size() + 1, changes[(version + 1) % 2].begin());
  ++version;
}

}  // namespace nagle
