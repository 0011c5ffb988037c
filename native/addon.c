// The N-API surface. It checks every argument; defaults and friendly messages stay in TypeScript.
#define NAPI_VERSION 8
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <node_api.h>
#include <string.h>
#include <unistd.h>

#include "decode.h"
#include "encode.h"
#include "jpeg_coder.h"
#include "libav.h"
#include "measure.h"

// Raise this when the exports change. build.js and addon.ts put it in the file's name, so a stale build is not loaded.
#define INTERFACE_VERSION 5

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

// Reads width, height, kr, kb, fullRange, quality and output.
static bool get_coding(napi_env env, const napi_value args[7], Frame *frame, uint8_t **out, size_t *size) {
  double kr, kb;
  bool full_range;
  if (!get_integer(env, args[0], MAX_SIDE, &frame->width, "width must be a whole number from 1 to 65535") ||
      !get_integer(env, args[1], MAX_SIDE, &frame->height, "height must be a whole number from 1 to 65535") ||
      !get_number(env, args[2], 0.2, 0.31, &kr, "kr must be from 0.2 to 0.31") ||
      !get_number(env, args[3], 0.05, 0.12, &kb, "kb must be from 0.05 to 0.12") ||
      !get_flag(env, args[4], &full_range) ||
      !get_integer(env, args[5], 100, &frame->quality, "quality must be a whole number from 1 to 100") ||
      !get_bytes(env, args[6], out, size)) {
    return false;
  }
  frame->weights = weights_for(kr, kb, full_range);
  return true;
}

static napi_value code(napi_env env, const Frame *frame, uint8_t *out, size_t size) {
  napi_value result = NULL;
  char message[ENCODE_MESSAGE_BYTES];
  const EncodeStatus status = encode_jpeg(frame, out, &size, message);
  if (status == ENCODE_FAILED) napi_throw_error(env, NULL, message);
  else napi_create_double(env, status == ENCODE_OK ? (double)size : 0, &result);
  return result;
}

// encodeJpeg(y, cb, cr, lumaStride, chromaStride, width, height, kr, kb, fullRange, quality, output, useVectors):
// the length, or 0 for no room.
static napi_value encode(napi_env env, napi_callback_info info) {
  napi_value args[13];
  size_t count = 13, size;
  Frame frame;
  uint8_t *out;
  if (napi_get_cb_info(env, info, &count, args, NULL, NULL) != napi_ok ||
      !get_integer(env, args[3], INT32_MAX, &frame.luma_stride, "lumaStride must be a whole number above 0") ||
      !get_integer(env, args[4], INT32_MAX, &frame.chroma_stride, "chromaStride must be a whole number above 0") ||
      !get_coding(env, args + 5, &frame, &out, &size) || !get_flag(env, args[12], &frame.use_vectors)) {
    return NULL;
  }
  const int chroma_width = (frame.width + 1) / 2, chroma_height = (frame.height + 1) / 2;
  if (!get_plane(env, args[0], frame.luma_stride, frame.width, frame.height, &frame.y) ||
      !get_plane(env, args[1], frame.chroma_stride, chroma_width, chroma_height, &frame.cb) ||
      !get_plane(env, args[2], frame.chroma_stride, chroma_width, chroma_height, &frame.cr)) {
    return NULL;
  }
  return code(env, &frame, out, size);
}

// viewStruct(handle, bytes): the struct of a packet or a frame of node-av, or undefined if it has none.
static napi_value view_struct(napi_env env, napi_callback_info info) {
  napi_value args[2], result = NULL;
  size_t count = 2;
  AvWrapper *wrapper;
  int bytes;
  if (napi_get_cb_info(env, info, &count, args, NULL, NULL) == napi_ok &&
      get_integer(env, args[1], 1024, &bytes, "bytes must be a whole number from 1 to 1024") &&
      napi_unwrap(env, args[0], (void **)&wrapper) == napi_ok && wrapper->inner) {
    napi_create_external_arraybuffer(env, wrapper->inner, (size_t)bytes, NULL, NULL, &result);
  }
  return result;
}

// The addresses in it are libav's, and cannot be checked.
static bool get_struct(napi_env env, napi_value value, size_t least, void *inner) {
  size_t length;
  return (napi_get_arraybuffer_info(env, value, inner, &length) == napi_ok && length >= least) ||
         refuse(env, "a struct must come from viewStruct");
}

// copyPacket(struct, output)
static napi_value copy_packet(napi_env env, napi_callback_info info) {
  napi_value args[2];
  size_t count = 2, size;
  const AvPacket *packet;
  uint8_t *out;
  if (napi_get_cb_info(env, info, &count, args, NULL, NULL) == napi_ok &&
      get_struct(env, args[0], sizeof *packet, &packet) && get_bytes(env, args[1], &out, &size) &&
      ((packet->data && size == (size_t)packet->size) || refuse(env, "the output must have the packet's size"))) {
    memcpy(out, packet->data, size);
  }
  return NULL;
}

// encodeFrame(struct, width, height, kr, kb, fullRange, quality, output): as encodeJpeg.
static napi_value encode_frame(napi_env env, napi_callback_info info) {
  napi_value args[8];
  size_t count = 8, size;
  const AvFrame *from;
  uint8_t *out;
  if (napi_get_cb_info(env, info, &count, args, NULL, NULL) != napi_ok || !get_struct(env, args[0], sizeof *from, &from))
    return NULL;
  Frame frame = {from->data[0], from->data[1], from->data[2], from->linesize[0], from->linesize[1], .use_vectors = true};
  if (!get_coding(env, args + 1, &frame, &out, &size)) return NULL;
  const bool fits = (from->format == AV_YUV420P || from->format == AV_YUVJ420P) && frame.y && frame.cb && frame.cr &&
                    frame.width <= from->width && frame.height <= from->height && frame.luma_stride >= frame.width &&
                    frame.chroma_stride >= (frame.width + 1) / 2 && from->linesize[2] == frame.chroma_stride;
  return fits || refuse(env, "the frame is not 4:2:0 of this width and height") ? code(env, &frame, out, size) : NULL;
}

// writeFile(path, bytes): whether all of it was written.
static napi_value write_file(napi_env env, napi_callback_info info) {
  napi_value args[2], result = NULL;
  size_t count = 2, length, size;
  char path[PATH_MAX];
  uint8_t *bytes;
  if (napi_get_cb_info(env, info, &count, args, NULL, NULL) != napi_ok || !get_bytes(env, args[1], &bytes, &size))
    return NULL;
  // A path that is too long is cut at a character, which takes up to 4 bytes.
  const bool is_whole = napi_get_value_string_utf8(env, args[0], path, sizeof path, &length) == napi_ok &&
                        length + 4 < sizeof path && strlen(path) == length;
  const int fd = is_whole ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : -1;
  const bool is_written = fd >= 0 && write(fd, bytes, size) == (ssize_t)size;
  napi_get_boolean(env, fd >= 0 && close(fd) == 0 && is_written, &result);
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

static napi_value field_of(napi_env env, napi_value object, const char *name) {
  napi_value value = NULL;
  napi_get_named_property(env, object, name, &value);
  return value;
}

// Reads the arguments, of which the first `count` are planes: { data, stride, width, height }.
static bool get_planes(napi_env env, napi_callback_info info, napi_value args[5], Plane *planes, int count) {
  const char *bad = "a plane's sides and stride must be whole numbers above 0, and its sides at most 65535";
  size_t most = 5;
  if (napi_get_cb_info(env, info, &most, args, NULL, NULL) != napi_ok) return false;
  for (int i = 0; i < count; i++) {
    napi_valuetype type;
    int stride;
    if (napi_typeof(env, args[i], &type) != napi_ok || type != napi_object) return refuse(env, bad);
    if (!get_integer(env, field_of(env, args[i], "width"), MAX_SIDE, &planes[i].width, bad) ||
        !get_integer(env, field_of(env, args[i], "height"), MAX_SIDE, &planes[i].height, bad) ||
        !get_integer(env, field_of(env, args[i], "stride"), INT32_MAX, &stride, bad) ||
        !get_plane(env, field_of(env, args[i], "data"), stride, planes[i].width, planes[i].height, &planes[i].data)) {
      return false;
    }
    planes[i].stride = (size_t)stride;
  }
  return true;
}

// The same for planes that must be small, and of one size.
static bool get_small_planes(napi_env env, napi_callback_info info, napi_value args[5], Plane *planes, int count) {
  if (!get_planes(env, info, args, planes, count)) return false;
  bool fit = planes->width <= MAX_SMALL_SIDE && planes->height <= MAX_SMALL_SIDE;
  for (int i = 1; i < count; i++) fit &= planes[i].width == planes->width && planes[i].height == planes->height;
  return fit || refuse(env, "the planes must have one size, of at most 1024");
}

static napi_value number_of(napi_env env, double number) {
  napi_value value = NULL;
  napi_create_double(env, number, &value);
  return value;
}

static bool get_array(napi_env env, napi_value value, napi_typedarray_type wanted, int least, void **data) {
  napi_typedarray_type type;
  size_t length;
  return (napi_get_typedarray_info(env, value, &type, &length, data, NULL, NULL) == napi_ok && type == wanted &&
          length >= (size_t)least) ||
         refuse(env, "an array for results is too short, or of another type");
}

static napi_value done_if(napi_env env, bool had_memory) {
  if (!had_memory) napi_throw_error(env, "ENOMEM", "Insufficient memory");
  return NULL;
}

// averageAreas(input, output)
static napi_value average(napi_env env, napi_callback_info info) {
  napi_value args[5];
  Plane planes[2];
  return get_planes(env, info, args, planes, 2) ? done_if(env, average_areas(planes[0], planes[1])) : NULL;
}

// matchBlocks(from, within, range, matches)
static napi_value match(napi_env env, napi_callback_info info) {
  napi_value args[5];
  Plane planes[2];
  int range;
  void *matches;
  if (!get_small_planes(env, info, args, planes, 2) ||
      !get_integer(env, args[2], MAX_RANGE, &range, "range must be a whole number from 1 to 15") ||
      !get_array(env, args[3], napi_float32_array, 4 * (planes->width / BLOCK) * (planes->height / BLOCK), &matches)) {
    return NULL;
  }
  return done_if(env, match_blocks(planes[0], planes[1], range, matches));
}

// meanDifference(a, b)
static napi_value difference(napi_env env, napi_callback_info info) {
  napi_value args[5];
  Plane planes[2];
  return get_small_planes(env, info, args, planes, 2) ? number_of(env, mean_difference(planes[0], planes[1])) : NULL;
}

// measureTexture(input)
static napi_value texture(napi_env env, napi_callback_info info) {
  napi_value args[5];
  Plane plane;
  return get_small_planes(env, info, args, &plane, 1) ? number_of(env, measure_texture(plane)) : NULL;
}

// shareBetween(from, at, to, lowPercent, highPercent)
static napi_value share(napi_env env, napi_callback_info info) {
  const char *bad = "a percentage must be from -128 to 128, or Infinity for the higher";
  napi_value args[5];
  Plane planes[3];
  double low, high;
  if (!get_small_planes(env, info, args, planes, 3) || !get_number(env, args[3], -MAX_PERCENT, MAX_PERCENT, &low, bad) ||
      !get_number(env, args[4], -MAX_PERCENT, INFINITY, &high, bad)) {
    return NULL;
  }
  return number_of(env, share_between(planes[0], planes[1], planes[2], (int)low, high > MAX_PERCENT ? MAX_PERCENT + 1 : (int)high));
}

// countLit(input, threshold, rows, columns)
static napi_value count(napi_env env, napi_callback_info info) {
  napi_value args[5];
  Plane plane;
  int threshold;
  void *rows, *columns;
  if (get_planes(env, info, args, &plane, 1) &&
      get_integer(env, args[1], 255, &threshold, "threshold must be a whole number from 1 to 255") &&
      get_array(env, args[2], napi_uint16_array, plane.height, &rows) &&
      get_array(env, args[3], napi_uint16_array, plane.width, &columns)) {
    count_lit(plane, threshold, rows, columns);
  }
  return NULL;
}

// measureDetail(input, output)
static napi_value detail(napi_env env, napi_callback_info info) {
  napi_value args[5];
  Plane planes[2];
  if (!get_planes(env, info, args, planes, 2)) return NULL;
  const int width = planes[0].width / planes[1].width, height = planes[0].height / planes[1].height;
  if ((width >= 3 && height >= 3 && width <= 1024) || refuse(env, "a block's sides must be from 3 to 1024"))
    measure_detail(planes[0], planes[1]);
  return NULL;
}

NAPI_MODULE_INIT() {
  napi_value vectors, coder, avx512, version;
  napi_create_string_utf8(env, coder_name(), NAPI_AUTO_LENGTH, &coder);
  napi_get_boolean(env, strcmp(coder_name(), "avx512") == 0, &avx512);
  napi_create_string_utf8(env, vector_instructions(), NAPI_AUTO_LENGTH, &vectors);
  napi_create_string_utf8(env, jpeg_version(), NAPI_AUTO_LENGTH, &version);
  const napi_property_descriptor properties[] = {
      {.utf8name = "encodeJpeg", .method = encode},
      {.utf8name = "encodeFrame", .method = encode_frame},
      {.utf8name = "viewStruct", .method = view_struct},
      {.utf8name = "copyPacket", .method = copy_packet},
      {.utf8name = "writeFile", .method = write_file},
      {.utf8name = "decodeJpeg", .method = decode},
      {.utf8name = "averageAreas", .method = average},
      {.utf8name = "matchBlocks", .method = match},
      {.utf8name = "meanDifference", .method = difference},
      {.utf8name = "measureTexture", .method = texture},
      {.utf8name = "shareBetween", .method = share},
      {.utf8name = "countLit", .method = count},
      {.utf8name = "measureDetail", .method = detail},
      {.utf8name = "coder", .value = coder},
      {.utf8name = "hasAvx512", .value = avx512},
      {.utf8name = "vectors", .value = vectors},
      {.utf8name = "jpegVersion", .value = version},
  };
  napi_define_properties(env, exports, sizeof properties / sizeof *properties, properties);
  return exports;
}
