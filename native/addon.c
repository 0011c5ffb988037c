// The N-API surface. It checks every argument; defaults and friendly messages stay in TypeScript.
#define _GNU_SOURCE
#define NAPI_VERSION 8
#include <errno.h>
#include <fcntl.h>
#include <node_api.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "encode.h"
#include "jpeg_avx512.h"

enum { MAX_SIDE = 65535, SOCKET_BUFFER_BYTES = 4 << 20, MOMENT_MICROSECONDS = 8000 };

static bool refuse(napi_env env, const char *message) {
  napi_throw_range_error(env, NULL, message);
  return false;
}

static bool get_bytes(napi_env env, napi_value value, uint8_t **data, size_t *length) {
  napi_typedarray_type type;
  if (napi_get_typedarray_info(env, value, &type, length, (void **)data, NULL, NULL) == napi_ok &&
      type == napi_uint8_array) {
    return true;
  }
  return refuse(env, "planes and output must be Uint8Arrays");
}

static bool get_number(napi_env env, napi_value value, double low, double high, double *number, const char *message) {
  return (napi_get_value_double(env, value, number) == napi_ok && *number >= low && *number <= high) ||
         refuse(env, message);
}

static bool get_integer(napi_env env, napi_value value, int high, int *integer, const char *message) {
  double number;
  if (!get_number(env, value, 1, high, &number, message)) return false;
  *integer = (int)number;
  return *integer == number || refuse(env, message);
}

static bool get_flag(napi_env env, napi_value value, bool *flag) {
  return napi_get_value_bool(env, value, flag) == napi_ok || refuse(env, "fullRange and useVectors must be booleans");
}

// encodeJpeg(planes, width, height, kr, kb, fullRange, quality, output, useVectors): the length, or 0 for no room.
static napi_value encode(napi_env env, napi_callback_info info) {
  napi_value args[9], result = NULL;
  size_t count = 9, planes_length, size;
  Frame frame;
  uint8_t *out;
  double kr, kb;
  bool full_range;
  if (napi_get_cb_info(env, info, &count, args, NULL, NULL) != napi_ok ||
      !get_bytes(env, args[0], &frame.planes, &planes_length) ||
      !get_integer(env, args[1], MAX_SIDE, &frame.width, "width must be a whole number from 1 to 65535") ||
      !get_integer(env, args[2], MAX_SIDE, &frame.height, "height must be a whole number from 1 to 65535") ||
      !get_number(env, args[3], 0.2, 0.31, &kr, "kr must be from 0.2 to 0.31") ||
      !get_number(env, args[4], 0.05, 0.12, &kb, "kb must be from 0.05 to 0.12") ||
      !get_flag(env, args[5], &full_range) ||
      !get_integer(env, args[6], 100, &frame.quality, "quality must be a whole number from 1 to 100") ||
      !get_bytes(env, args[7], &out, &size) || !get_flag(env, args[8], &frame.use_vectors)) {
    return NULL;
  }
  const uint64_t width = (uint64_t)frame.width, height = (uint64_t)frame.height;
  if (planes_length != width * height + 2 * ((width + 1) / 2) * ((height + 1) / 2)) {
    refuse(env, "planes do not hold one 4:2:0 frame of this width and height");
    return NULL;
  }
  frame.weights = weights_for(kr, kb, full_range);
  char message[ENCODE_MESSAGE_BYTES];
  const EncodeStatus status = encode_jpeg(&frame, out, &size, message);
  if (status == ENCODE_FAILED) napi_throw_error(env, NULL, message);
  else napi_create_double(env, status == ENCODE_OK ? (double)size : 0, &result);
  return result;
}

// receive(fd, bytes): how many arrived before `bytes` was full or a moment had passed, or -1 at the end. ffmpeg writes
// a frame in pieces of 32 KB, and the event loop would wake for each of them.
static napi_value receive(napi_env env, napi_callback_info info) {
  napi_value args[2], result = NULL;
  size_t count = 2, length;
  uint8_t *bytes;
  int fd;
  if (napi_get_cb_info(env, info, &count, args, NULL, NULL) != napi_ok ||
      !get_integer(env, args[0], INT32_MAX, &fd, "fd must be a descriptor from openPipe") ||
      !get_bytes(env, args[1], &bytes, &length)) {
    return NULL;
  }
  const ssize_t received = recv(fd, bytes, length, MSG_WAITALL);
  const bool is_early = received < 0 && (errno == EAGAIN || errno == EINTR);
  napi_create_double(env, received > 0 ? (double)received : is_early ? 0 : -1, &result);
  return result;
}

// openPipe(): [readFd, writeFd], for `receive`.
static napi_value open_pipe(napi_env env, napi_callback_info info) {
  (void)info;
  int fds[2];
#ifdef SOCK_CLOEXEC
  const int type = SOCK_STREAM | SOCK_CLOEXEC;
#else
  const int type = SOCK_STREAM;
#endif
  if (socketpair(AF_UNIX, type, 0, fds) != 0) {
    napi_throw_error(env, NULL, strerror(errno));
    return NULL;
  }
  const int room = SOCKET_BUFFER_BYTES; // a wish: the system caps it
  setsockopt(fds[1], SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
  const struct timeval moment = {.tv_usec = MOMENT_MICROSECONDS};
  setsockopt(fds[0], SOL_SOCKET, SO_RCVTIMEO, &moment, sizeof moment);
  napi_value pair, fd;
  napi_create_array(env, &pair);
  for (uint32_t i = 0; i < 2; i++) {
    fcntl(fds[i], F_SETFD, FD_CLOEXEC);
    napi_create_int32(env, fds[i], &fd);
    napi_set_element(env, pair, i, fd);
  }
  return pair;
}

NAPI_MODULE_INIT() {
  napi_value vectors, avx512, version;
  napi_get_boolean(env, has_avx512(), &avx512);
  napi_create_string_utf8(env, vector_instructions(), NAPI_AUTO_LENGTH, &vectors);
  napi_create_string_utf8(env, jpeg_version(), NAPI_AUTO_LENGTH, &version);
  const napi_property_descriptor properties[] = {
      {.utf8name = "encodeJpeg", .method = encode},
      {.utf8name = "openPipe", .method = open_pipe},
      {.utf8name = "receive", .method = receive},
      {.utf8name = "hasAvx512", .value = avx512},
      {.utf8name = "vectors", .value = vectors},
      {.utf8name = "jpegVersion", .value = version},
  };
  napi_define_properties(env, exports, sizeof properties / sizeof *properties, properties);
  return exports;
}
