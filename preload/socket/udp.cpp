#include "socket/udp.hpp"

#include <cstring>

#include "drive/driver.hpp"
#include "runtime/log.hpp"
#include "runtime/names.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "runtime/rules.hpp"
#include "runtime/spare_stack.hpp"
#include "runtime/sparse_array.hpp"

namespace nagle::udp {
namespace {

constexpr std::array kKeys{Key::udp_sndbuf, Key::udp_rcvbuf};

/// What getsockopt answered just after the program's call.
struct OwnSize {
  Relaxed<std::uint64_t> identity;
  Relaxed<int> bytes;
};
constinit SparseArray<std::array<OwnSize, 2>> own_sizes;  ///< by descriptor, and then as in kKeys

class UdpSocket final : public DrivenSocket {
 public:
  explicit UdpSocket(int fd) : fd_(fd) {}

  int fd() override { return fd_; }
  void changed(const Option& option, const Value& wanted, const Value& granted,
               std::string_view /*evidence*/) override {
    log::note(Message::of("fd ", fd_, " (UDP): ", option.name, ": set ", print_value(option, wanted), ", granted ",
                          print_value(option, granted)));
  }
  void warn(Key key, FunctionRef<Message()> text) override { log::warn(key, text()); }

 private:
  int fd_;
};

/// Its place in kKeys, if the option is one of those.
std::optional<std::size_t> place_of(int fd, int level, int name) {
  if (level != SOL_SOCKET || static_cast<std::uint32_t>(fd) >= kSparseArraySize) return std::nullopt;
  if (name == SO_SNDBUF || name == SO_SNDBUFFORCE) return 0;
  return name == SO_RCVBUF || name == SO_RCVBUFFORCE ? std::optional<std::size_t>(1) : std::nullopt;
}

/// A socket with a peer is outgoing, and one that is only bound is incoming. Until then it gets what both would.
void apply(int fd) {
  Subject subject{.direction = Direction::in};
  names::Name host;
  if (const std::optional<Endpoint> peer = peer_endpoint(fd)) {
    host = names::recall(peer->address);
    if (host.empty()) host.add(peer->address.print());
    subject = {.host = host, .peer = peer->address, .port = peer->port};
  } else if (const std::uint16_t port = local_endpoint(fd).value_or(Endpoint{}).port; port != 0) {
    subject.port = port;
  }
  const Settings& policy = rules::settings_for(subject);
  UdpSocket socket(fd);
  for (const Key key : kKeys) {
    const bool is_settled = subject.port || rules::settings_for({})[key] == policy[key];
    if (is_settled && policy[key].is_set() && socket.read(option_of(key)) != policy[key])
      drive::enforce(socket, policy, option_of(key));
  }
}

}  // namespace

void govern(int fd) {
  if (process::sandboxed || std::ranges::none_of(kKeys, rules::writes) || !process::may_act()) return;
  on_spare_stack([fd] { apply(fd); });
}

void option_was_set(int fd, int level, int name) {
  const std::optional<std::size_t> place = place_of(fd, level, name);
  if (!place || !process::may_act() || !rules::writes(kKeys[*place])) return;
  if (auto* sizes = own_sizes.at(static_cast<std::uint32_t>(fd))) {
    (*sizes)[*place].bytes = kernel::get_option(fd, level, option_of(kKeys[*place]).number).value_or(0);
    (*sizes)[*place].identity = identity_of(fd);
  }
  govern(fd);
}

void recall(int fd, int level, int name, void* data, socklen_t length) {
  const std::optional<std::size_t> place = place_of(fd, level, name);
  const auto* sizes = place && !process::sandboxed ? own_sizes.find(static_cast<std::uint32_t>(fd)) : nullptr;
  if (sizes == nullptr || (*sizes)[*place].identity != identity_of(fd)) return;
  const int bytes = (*sizes)[*place].bytes;
  std::memcpy(data, &bytes, std::min<std::size_t>(length, sizeof bytes));
}

}  // namespace nagle::udp
