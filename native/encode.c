#include "encode.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include "jpeg_coder.h"

_Static_assert(ENCODE_MESSAGE_BYTES >= JMSG_LENGTH_MAX, "libjpeg's messages must fit");

enum { STRIP_ROWS = 16 };

typedef struct {
  struct jpeg_compress_struct jpeg; // first, so that libjpeg's pointer is also ours
  struct jpeg_error_mgr errors;
  struct jpeg_destination_mgr destination;
  jmp_buf escape;
  char *message;
} Encoder;

static void on_error(j_common_ptr jpeg) {
  Encoder *encoder = (Encoder *)jpeg;
  jpeg->err->format_message(jpeg, encoder->message);
  longjmp(encoder->escape, ENCODE_FAILED);
}

// libjpeg never prints here. Its static library still refers to stderr, in a way that a shared object cannot resolve.
static void on_warning(j_common_ptr jpeg) { (void)jpeg; }
#ifdef WRAPS_STDERR
FILE *__wrap_stderr;
#endif

static boolean on_full(j_compress_ptr jpeg) { longjmp(((Encoder *)jpeg)->escape, ENCODE_NO_ROOM); }
static void do_nothing(j_compress_ptr jpeg) { (void)jpeg; }
static int min(int a, int b) { return a < b ? a : b; }

// JPEG works in whole blocks. Repeating the last pixel keeps the padding from ringing into the picture.
static void pad_row(uint8_t *row, int width, int padded_width) {
  memset(row + width, row[width - 1], (size_t)(padded_width - width));
}

// The 16 rows of luma and 8 of each chroma that are converted at a time, so that they are still in the cache when they
// are coded.
typedef struct {
  JSAMPROW rows[3][STRIP_ROWS];
  JSAMPARRAY planes[3];
} Strip;

// Gives the memory to free, or NULL if there is none.
static uint8_t *new_strip(Strip *strip, int width) {
  const size_t stride = (size_t)(width + BATCH_PIXELS - 1) / BATCH_PIXELS * BATCH_PIXELS;
  uint8_t *memory = aligned_alloc(BATCH_PIXELS, stride * STRIP_ROWS * 3 / 2), *next = memory;
  for (int plane = 0; memory && plane < 3; plane++) {
    const int step = plane == 0 ? 1 : 2;
    strip->planes[plane] = strip->rows[plane];
    for (int row = 0; row < STRIP_ROWS / step; row++, next += stride / step) strip->rows[plane][row] = next;
  }
  return memory;
}

static void fill_strip(Strip *strip, const Frame *frame, int top) {
  const int width = frame->width, height = frame->height, padded = (width + 15) & ~15;
  const int chroma_width = (width + 1) / 2, chroma_height = (height + 1) / 2;
  for (int row = 0; row < STRIP_ROWS; row += 2) {
    const size_t chroma_offset = (size_t)min((top + row) / 2, chroma_height - 1) * frame->chroma_stride;
    const Rows in = {frame->y + (size_t)min(top + row, height - 1) * frame->luma_stride,
                     frame->y + (size_t)min(top + row + 1, height - 1) * frame->luma_stride, frame->cb + chroma_offset,
                     frame->cr + chroma_offset};
    const Rows out = {strip->rows[0][row], strip->rows[0][row + 1], strip->rows[1][row / 2], strip->rows[2][row / 2]};
    convert_rows(&frame->weights, in, out, width, frame->use_vectors);
    if (padded == width) continue;
    pad_row(out.y0, width, padded);
    pad_row(out.y1, width, padded);
    pad_row(out.cb, chroma_width, padded / 2);
    pad_row(out.cr, chroma_width, padded / 2);
  }
}

// Codes the frame, or with a `plan` only fills that in.
static EncodeStatus compress(Encoder *encoder, const Frame *frame, Strip *strip, Plan *plan) {
  switch (setjmp(encoder->escape)) {
  case 0:
    break;
  case ENCODE_NO_ROOM:
    return ENCODE_NO_ROOM;
  default:
    return ENCODE_FAILED;
  }
  j_compress_ptr jpeg = &encoder->jpeg;
  jpeg_create_compress(jpeg);
  jpeg->dest = &encoder->destination;
  jpeg->image_width = (JDIMENSION)frame->width;
  jpeg->image_height = (JDIMENSION)frame->height;
  jpeg->input_components = 3;
  jpeg->in_color_space = JCS_YCbCr;
  jpeg_set_defaults(jpeg); // 4:2:0, baseline, the standard Huffman tables
  jpeg_set_quality(jpeg, frame->quality, TRUE);
  jpeg->raw_data_in = TRUE;
  jpeg_start_compress(jpeg, TRUE);
  if (plan) {
    make_plan(plan, jpeg);
    return ENCODE_OK;
  }
  for (int top = 0; top < frame->height; top += STRIP_ROWS) {
    fill_strip(strip, frame, top);
    jpeg_write_raw_data(jpeg, strip->planes, STRIP_ROWS);
  }
  jpeg_finish_compress(jpeg);
  return ENCODE_OK;
}

static EncodeStatus run_libjpeg(const Frame *frame, Strip *strip, Plan *plan, uint8_t *out, size_t *size,
                                char *message) {
  if (*size == 0) return ENCODE_NO_ROOM; // libjpeg writes a byte before it looks at the room
  Encoder encoder = {
      .message = message,
      .destination = {.next_output_byte = out,
                      .free_in_buffer = *size,
                      .init_destination = do_nothing,
                      .empty_output_buffer = on_full,
                      .term_destination = do_nothing},
  };
  encoder.jpeg.err = jpeg_std_error(&encoder.errors);
  encoder.errors.error_exit = on_error;
  encoder.errors.output_message = on_warning;
  const EncodeStatus status = compress(&encoder, frame, strip, plan);
  *size -= encoder.destination.free_in_buffer;
  jpeg_destroy_compress(&encoder.jpeg);
  return status;
}

static EncodeStatus run_own_coder(const Frame *frame, Strip *strip, uint8_t *out, size_t *size, char *message) {
  // Making a plan takes a twentieth of a small frame's time, so each thread keeps its last.
  static _Thread_local Plan plan;
  static _Thread_local int planned_quality;
  if (plan.width != frame->width || plan.height != frame->height || planned_quality != frame->quality) {
    size_t room = *size;
    const EncodeStatus status = run_libjpeg(frame, strip, &plan, out, &room, message);
    if (status != ENCODE_OK) return status;
    planned_quality = frame->quality;
  }
  Scan scan;
  if (!scan_start(&scan, &plan, out, *size)) return ENCODE_NO_ROOM;
  for (int top = 0; top < frame->height; top += STRIP_ROWS) {
    fill_strip(strip, frame, top);
    if (!strip_coder()(&scan, strip->planes, top)) return ENCODE_NO_ROOM;
  }
  if (!scan_finish(&scan)) return ENCODE_NO_ROOM;
  *size = (size_t)(scan.out - out);
  return ENCODE_OK;
}

EncodeStatus encode_jpeg(const Frame *frame, uint8_t *out, size_t *size, char message[ENCODE_MESSAGE_BYTES]) {
  Strip strip;
  uint8_t *memory = new_strip(&strip, frame->width);
  if (!memory) {
    strcpy(message, "Insufficient memory");
    return ENCODE_FAILED;
  }
  const bool is_ours = frame->use_vectors && strip_coder();
  const EncodeStatus status =
      is_ours ? run_own_coder(frame, &strip, out, size, message) : run_libjpeg(frame, &strip, NULL, out, size, message);
  free(memory);
  return status;
}

#define QUOTED(text) #text
#define TEXT_OF(macro) QUOTED(macro)
const char *jpeg_version(void) {
#ifdef LIBJPEG_TURBO_VERSION
  return TEXT_OF(LIBJPEG_TURBO_VERSION);
#else
#error "the addon needs libjpeg-turbo; plain libjpeg is slower than the fallback"
#endif
}
