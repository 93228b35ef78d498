#include "socket/read_back.hpp"

#include <cstring>

#include "runtime/sparse_array.hpp"
#include "sys/kernel.hpp"

namespace nagle::read_back {
namespace {

/// What getsockopt answered just after the program's call, so with the kernel's own rounding and doubling.
struct Answer {
  std::uint8_t level;
  std::uint8_t name;  ///< 0 if the place is free
  std::array<char, 16> bytes;
};
/// There is a place for every option that has a key, and for as many others. The socket's lock guards them.
using Answers = std::array<Answer, 32>;

constinit SparseArray<Answers> remembered;

/// The option's place, or else the first free one.
Answer* place_of(Answers& answers, int level, int name) {
  const auto found = std::ranges::find_if(answers, [=](const Answer& answer) {
    return answer.name == 0 || (answer.level == level && answer.name == name);
  });
  return found != answers.end() ? &*found : nullptr;
}

/// Null if there is no memory.
Answers* answers_of(Socket& socket, const LockGuard& /*guard*/) {
  Answers* answers = remembered.at(socket.index());
  if (answers == nullptr || socket.has(Fact::reads_back)) return answers;
  *answers = {};
  socket.set(Fact::reads_back);
  return answers;
}

}  // namespace

void remember(Socket& socket, int fd, int level, int name) {
  if (level == SOL_SOCKET && name == SO_SNDBUFFORCE) name = SO_SNDBUF;
  if (level == SOL_SOCKET && name == SO_RCVBUFFORCE) name = SO_RCVBUF;
  const auto bytes = kernel::get_option<decltype(Answer::bytes)>(fd, level, name);
  if (!bytes) return;
  const LockGuard guard(socket.lock());
  Answers* answers = answers_of(socket, guard);
  if (Answer* answer = answers != nullptr ? place_of(*answers, level, name) : nullptr)
    *answer = {static_cast<std::uint8_t>(level), static_cast<std::uint8_t>(name), *bytes};
}

void inherit(Socket& socket, const Socket& listener) {
  if (!listener.has(Fact::reads_back)) return;
  // Nobody else knows the new socket yet.
  const LockGuard guard(listener.lock());
  if (Answers* answers = answers_of(socket, guard)) *answers = *remembered.find(listener.index());
}

void recall(Socket& socket, int level, int name, void* data, socklen_t length) {
  if (level == IPPROTO_TCP && name == TCP_NODELAY) {
    // Where the library has not changed it, the kernel knows best: another process may have.
    const int asked = socket.has(Fact::asked_nodelay) ? 1 : 0;
    const bool is_replaced = asked != 0 ? socket.has(Fact::joined) || !socket.has(Fact::nodelay)
                                        : socket.has(Fact::asked_nagle) && socket.has(Fact::nodelay);
    if (is_replaced) std::memcpy(data, &asked, std::min<size_t>(length, sizeof asked));
  } else if (socket.has(Fact::reads_back)) {
    const LockGuard guard(socket.lock());
    const Answer* answer = place_of(*remembered.find(socket.index()), level, name);
    if (answer == nullptr || answer->name == 0) return;
    // A pacing rate that is asked for as an int is capped, not cut.
    const bool is_capped = level == SOL_SOCKET && name == SO_MAX_PACING_RATE && length <= sizeof(int) &&
                           std::bit_cast<std::array<std::uint64_t, 2>>(answer->bytes)[0] > UINT32_MAX;
    is_capped ? std::memset(data, 0xff, length)
              : std::memcpy(data, answer->bytes.data(), std::min<size_t>(length, answer->bytes.size()));
  }
}

}  // namespace nagle::read_back
