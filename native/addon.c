// The N-API surface. It checks every argument; defaults and friendly messages stay in TypeScript.
#define NAPI_VERSION 8
#include <node_api.h>
#include <string.h>

#include "decode.h"
#include "encode.h"
#include "jpeg_coder.h"

// Raise this when the exports change. build.js and addon.ts put it in the file's name, so a stale build is not loaded.
#define INTERFACE_VERSION 3

enum { MAX_SIDE = 65535 };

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

// The last row needs no padding.
static bool get_plane(napi_env env, napi_value value, int stride, int width, int height, uint8_t **plane) {
  size_t length;
  if (!get_bytes(env, value, plane, &length)) return false;
  if (stride < width) return refuse(env, "a stride is shorter than its row");
  return length >= (uint64_t)stride * (uint64_t)(height - 1) + (uint64_t)width ||
         refuse(env, "a plane does not hold the rows of a 4:2:0 frame of this width, height and stride");
}

// encodeJpeg(y, cb, cr, lumaStride, chromaStride, width, height, kr, kb, fullRange, quality, output, useVectors):
// the length, or 0 for no room.
static napi_value encode(napi_env env, napi_callback_info info) {
  napi_value args[13], result = NULL;
  size_t count = 13, size;
  Frame frame;
  uint8_t *out;
  double kr, kb;
  bool full_range;
  if (napi_get_cb_info(env, info, &count, args, NULL, NULL) != napi_ok ||
      !get_integer(env, args[3], INT32_MAX, &frame.luma_stride, "lumaStride must be a whole number above 0") ||
      !get_integer(env, args[4], INT32_MAX, &frame.chroma_stride, "chromaStride must be a whole number above 0") ||
      !get_integer(env, args[5], MAX_SIDE, &frame.width, "width must be a whole number from 1 to 65535") ||
      !get_integer(env, args[6], MAX_SIDE, &frame.height, "height must be a whole number from 1 to 65535") ||
      !get_number(env, args[7], 0.2, 0.31, &kr, "kr must be from 0.2 to 0.31") ||
      !get_number(env, args[8], 0.05, 0.12, &kb, "kb must be from 0.05 to 0.12") ||
      !get_flag(env, args[9], &full_range) ||
      !get_integer(env, args[10], 100, &frame.quality, "quality must be a whole number from 1 to 100") ||
      !get_bytes(env, args[11], &out, &size) || !get_flag(env, args[12], &frame.use_vectors)) {
    return NULL;
  }
  const int chroma_width = (frame.width + 1) / 2, chroma_height = (frame.height + 1) / 2;
  if (!get_plane(env, args[0], frame.luma_stride, frame.width, frame.height, &frame.y) ||
      !get_plane(env, args[1], frame.chroma_stride, chroma_width, chroma_height, &frame.cb) ||
      !get_plane(env, args[2], frame.chroma_stride, chroma_width, chroma_height, &frame.cr)) {
    return NULL;
  }
  frame.weights = weights_for(kr, kb, full_range);
  char message[ENCODE_MESSAGE_BYTES];
  const EncodeStatus status = encode_jpeg(&frame, out, &size, message);
  if (status == ENCODE_FAILED) napi_throw_error(env, NULL, message);
  else napi_create_double(env, status == ENCODE_OK ? (double)size : 0, &result);
  return result;
}

static bool get_offset(napi_env env, napi_value value, int high, int *offset) {
  const char *message = "the window must lie on whole pixels of the scaled picture";
  double number;
  if (!get_number(env, value, 0, high, &number, message)) return false;
  *offset = (int)number;
  return *offset == number || refuse(env, message);
}

// decodeJpeg(bytes, scaledWidth, scaledHeight, left, top, width, height, y, cb, cr): whether the planes were filled.
static napi_value decode(napi_env env, napi_callback_info info) {
  const char *bad_side = "each side must be a whole number from 1 to 65535";
  napi_value args[10], result = NULL;
  size_t count = 10, length;
  uint8_t *bytes;
  Window window;
  int width, height;
  if (napi_get_cb_info(env, info, &count, args, NULL, NULL) != napi_ok || !get_bytes(env, args[0], &bytes, &length) ||
      !get_integer(env, args[1], MAX_SIDE, &window.scaled_width, bad_side) ||
      !get_integer(env, args[2], MAX_SIDE, &window.scaled_height, bad_side) ||
      !get_integer(env, args[5], MAX_SIDE, &width, bad_side) ||
      !get_integer(env, args[6], MAX_SIDE, &height, bad_side) ||
      !get_offset(env, args[3], window.scaled_width - width, &window.left) ||
      !get_offset(env, args[4], window.scaled_height - height, &window.top)) {
    return NULL;
  }
  for (int i = 0; i < 3; i++) {
    Plane *plane = &window.planes[i];
    plane->width = i == 0 ? width : (width + 1) / 2;
    plane->height = i == 0 ? height : (height + 1) / 2;
    plane->stride = (size_t)plane->width;
    if (!get_plane(env, args[7 + i], plane->width, plane->width, plane->height, &plane->data)) return NULL;
  }
  const DecodeStatus status = decode_jpeg(bytes, length, &window);
  if (status == DECODE_NO_MEMORY) napi_throw_error(env, "ENOMEM", "Insufficient memory");
  else napi_get_boolean(env, status == DECODE_OK, &result);
  return result;
}

NAPI_MODULE_INIT() {
  napi_value vectors, coder, avx512, version;
  napi_create_string_utf8(env, coder_name(), NAPI_AUTO_LENGTH, &coder);
  napi_get_boolean(env, strcmp(coder_name(), "avx512") == 0, &avx512);
  napi_create_string_utf8(env, vector_instructions(), NAPI_AUTO_LENGTH, &vectors);
  napi_create_string_utf8(env, jpeg_version(), NAPI_AUTO_LENGTH, &version);
  const napi_property_descriptor properties[] = {
      {.utf8name = "encodeJpeg", .method = encode},
      {.utf8name = "decodeJpeg", .method = decode},
      {.utf8name = "coder", .value = coder},
      {.utf8name = "hasAvx512", .value = avx512},
      {.utf8name = "vectors", .value = vectors},
      {.utf8name = "jpegVersion", .value = version},
  };
  napi_define_properties(env, exports, sizeof properties / sizeof *properties, properties);
  return exports;
}
