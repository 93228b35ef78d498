// The parts of libc that write to a descriptor, or close it, without going through the exported calls.
#include <aio.h>
#include <stdio_ext.h>

#include <cstdarg>
#include <cstdio>

#include "connection/descriptors.hpp"
#include "connection/sharing.hpp"
#include "connection/traffic.hpp"
#include "runtime/real.hpp"

using namespace nagle;

namespace {

int descriptor_of(FILE* stream) {
  const KeepErrno keep;
  return fileno_unlocked(stream);
}

/// Returns the error that closing the stream must report, or 0.
int closing_stream(FILE* stream) {
  const int fd = descriptor_of(stream);
  // The stream's own bytes must be in the kernel before the last push.
  const bool failed = table::peek(fd).connection() != nullptr && __fpending(stream) != 0 && fflush(stream) != 0;
  const int error = failed ? errno : 0;
  const int deferred = closing(fd);
  return error != 0 ? error : deferred;
}

}  // namespace

NAGLE_HOOK FILE* fdopen(int fd, const char* mode) noexcept {
  FILE* stream = REAL(fdopen)(fd, mode);
  if (stream != nullptr) opened_stream(fd, __freadable(stream) != 0, __fwritable(stream) != 0);
  return stream;
}

NAGLE_HOOK int fclose(FILE* stream) {
  const int error = closing_stream(stream);
  const int result = REAL(fclose)(stream);
  return result == 0 && error != 0 ? fail_with(error) : result;
}

NAGLE_HOOK FILE* freopen(const char* path, const char* mode, FILE* stream) {
  closing_stream(stream);
  return REAL(freopen)(path, mode, stream);
}

NAGLE_HOOK FILE* freopen64(const char* path, const char* mode, FILE* stream) {
  closing_stream(stream);
  return REAL(freopen64)(path, mode, stream);
}

NAGLE_HOOK int vdprintf(int fd, const char* format, va_list arguments) {
  return static_cast<int>(send_in_order(fd, 0, [&] { return REAL(vdprintf)(fd, format, arguments); }));
}

NAGLE_HOOK int __vdprintf_chk(int fd, int level, const char* format, va_list arguments) {
  return static_cast<int>(send_in_order(fd, 0, [&] { return REAL(__vdprintf_chk)(fd, level, format, arguments); }));
}

NAGLE_HOOK int dprintf(int fd, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = vdprintf(fd, format, arguments);
  va_end(arguments);
  return result;
}

NAGLE_HOOK int __dprintf_chk(int fd, int level, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = __vdprintf_chk(fd, level, format, arguments);
  va_end(arguments);
  return result;
}

NAGLE_HOOK int aio_write(aiocb* request) noexcept {
  writes_asynchronously(request->aio_fildes);
  return REAL(aio_write)(request);
}

NAGLE_HOOK int aio_write64(aiocb64* request) noexcept {
  writes_asynchronously(request->aio_fildes);
  return REAL(aio_write64)(request);
}

NAGLE_HOOK int lio_listio(int mode, aiocb* const requests[], int count, sigevent* event) noexcept {
  began_async_io();
  return REAL(lio_listio)(mode, requests, count, event);
}

NAGLE_HOOK int lio_listio64(int mode, aiocb64* const requests[], int count, sigevent* event) noexcept {
  began_async_io();
  return REAL(lio_listio64)(mode, requests, count, event);
}
