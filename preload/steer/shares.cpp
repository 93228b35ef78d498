#include "steer/shares.hpp"

#include <sys/shm.h>

#include "drive/share_page.hpp"
#include "runtime/log.hpp"
#include "runtime/process.hpp"
#include "runtime/rules.hpp"
#include "sys/pages.hpp"

namespace nagle::steer {
namespace {

constinit std::atomic<bool> has_looked{false};
constinit std::atomic<const SharePage*> known_page{nullptr};

const SharePage* attach_page() {
  std::string_view text = process::start().shares;
  const std::string_view first_word = take_until(text, " ");
  int segment = -1;
  std::uint32_t token = 0;
  std::from_chars(first_word.begin(), first_word.end(), segment);
  std::from_chars(text.begin(), text.end(), token);
  const KeepErrno keep;
  const auto* page = static_cast<const SharePage*>(segment >= 0 ? shmat(segment, nullptr, SHM_RDONLY) : nullptr);
  if (!is_address(page)) return nullptr;
  if (page->token == token) return page;
  shmdt(page);
  return nullptr;
}

void warn_of_lost_page(const Settings& policy) {
  for (const Key key : {Key::upload, Key::download}) {
    if (!policy.limits(key)) continue;
    log::warn(key,
              Message::of(option_of(key).name, " holds for each connection, and not for the total: the supervisor's ",
                          "shared memory is out of reach, as in another IPC namespace; start nagle inside it"));
  }
}

}  // namespace

Shares shares_under(const Settings& policy) {
  if (!policy.limits(Key::upload) && !policy.limits(Key::download)) return {};
  if (!has_looked && !has_looked.exchange(true) && !process::start().shares.empty()) {
    known_page = attach_page();
    if (known_page == nullptr) warn_of_lost_page(policy);
  }
  const SharePage* page = known_page;
  if (page == nullptr) return {};
  const rules::Totals totals = rules::totals_of(policy);
  return {page->find(totals.upload, now()), page->find(totals.download, now())};
}

}  // namespace nagle::steer
