// The monitor, on this process's own loopback connections.
#include "monitor/monitor.hpp"

#include <gmock/gmock.h>
#include <poll.h>

#include <thread>

#include "monitor/borrow.hpp"
#include "support/descriptor.hpp"
#include "support/failure.hpp"
#include "sys/kernel.hpp"

namespace nagle {
namespace {

struct Loopback {
  Loopback() {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t length = sizeof address;
    const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
    checked(bind(listener.get(), generic, length), "bind");
    checked(listen(listener.get(), 1), "listen");
    checked(getsockname(listener.get(), generic, &length), "name the listener");
    checked(connect(client.get(), generic, length), "connect");
    server = Descriptor(checked(accept(listener.get(), nullptr, nullptr), "accept"));
    cookie = kernel::get_option<std::uint64_t>(client.get(), SOL_SOCKET, SO_COOKIE).value_or(0);
  }

  /// The client's end, as the monitor sees it now; null if it does not.
  Connection* poll(Monitor& monitor) const {
    std::list<Connection>& connections = monitor.poll();
    const auto found = std::ranges::find(connections, cookie, &Connection::cookie);
    return found == connections.end() ? nullptr : &*found;
  }

  Descriptor client{socket(AF_INET, SOCK_STREAM, 0)};
  Descriptor server;
  std::uint64_t cookie = 0;
};

TEST(Monitor, FollowsConnectionsAsTheyComeAndGo) {
  Monitor monitor(getpid());
  Loopback early;
  ASSERT_NE(early.poll(monitor), nullptr);
  write_all(early.client.get(), "12345");
  const Loopback late;
  EXPECT_NE(late.poll(monitor), nullptr);
  const Connection* followed = early.poll(monitor);
  ASSERT_NE(followed, nullptr);
  EXPECT_EQ(followed->first.sample.info.tcpi_bytes_sent, 0);
  EXPECT_EQ(followed->last.sample.info.tcpi_bytes_sent, 5);
  early.client.close();
  EXPECT_EQ(early.poll(monitor), nullptr);
  EXPECT_NE(late.poll(monitor), nullptr);
}

TEST(Monitor, ChangesASocketThatHasMovedAndDoesNotDelayItsEnd) {
  Monitor monitor(getpid());
  Loopback pair;
  Connection* connection = pair.poll(monitor);
  ASSERT_NE(connection, nullptr);
  pair.client = Descriptor(dup(pair.client.get()));
  const Loopback reuses_the_number;
  EXPECT_EQ(kernel::set_option(borrow_socket(monitor.registry(), *connection).get(), IPPROTO_IP, IP_TOS, 0x20), 0);
  EXPECT_EQ(kernel::get_option(pair.client.get(), IPPROTO_IP, IP_TOS), 0x20);
  EXPECT_EQ(kernel::get_option(reuses_the_number.client.get(), IPPROTO_IP, IP_TOS), 0);

  pair.client.close();
  pollfd end{pair.server.get(), POLLRDHUP, 0};
  EXPECT_EQ(poll(&end, 1, 5000), 1);
  EXPECT_FALSE(borrow_socket(monitor.registry(), *connection));
}

TEST(Registry, DoesNotRememberAConnectionThatHasGone) {
  Monitor monitor(getpid());
  const Loopback pair;
  Connection* connection = pair.poll(monitor);
  ASSERT_NE(connection, nullptr);
  const sockaddr nowhere{AF_UNSPEC, {}};
  checked(connect(pair.client.get(), &nowhere, sizeof nowhere), "disconnect");
  Registry& registry = monitor.registry();
  registry.read(*connection);
  const auto search = [&] {
    std::vector<HeldSocket> found = registry.finder().search(true);
    std::erase_if(found, [&](const HeldSocket& held) { return held.socket.fd != pair.client.get(); });
    return found;
  };
  Listings listings(registry.networks());
  std::list<Connection> added;
  registry.enter(search().at(0), listings, added);
  EXPECT_EQ(search().size(), 1);
}

TEST(Monitor, CountsTheCpuOfEveryThread) {
  Monitor monitor(getpid());
  const Loopback pair;
  pair.poll(monitor);
  std::thread([] {
    while (read_clock(CLOCK_THREAD_CPUTIME_ID).time_since_epoch() < 300ms) {
    }
  }).join();
  const Connection* connection = pair.poll(monitor);
  ASSERT_NE(connection, nullptr);
  EXPECT_GE(connection->evidence().cpu_share * connection->evidence().period, 299ms);
}

}  // namespace
}  // namespace nagle
