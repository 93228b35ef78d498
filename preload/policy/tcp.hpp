// The kernel's TCP header, whose tcp_info is complete. It clashes with <netinet/tcp.h>: include this instead.
#pragma once

#include <netinet/in.h>
// The kernel's header defers to libc's only if that came first.
#include <linux/tcp.h>
