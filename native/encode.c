#include "encode.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include "jpeg_avx512.h"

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

// Converts 16 rows at a time, so that they are still in the cache when they are coded: by `scan`, or else by libjpeg.
static void write_strips(j_compress_ptr jpeg, const Frame *frame, Avx512Scan *scan) {
  const int width = frame->width, height = frame->height, padded = (width + 15) & ~15;
  const int chroma_width = (width + 1) / 2, chroma_height = (height + 1) / 2;
  uint8_t *y = frame->planes, *cb = y + (size_t)width * height, *cr = cb + (size_t)chroma_width * chroma_height;
  JSAMPARRAY strip[3];
  for (int plane = 0; plane < 3; plane++) {
    strip[plane] = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, (JDIMENSION)(padded + AVX512_PIXELS), STRIP_ROWS);
  }
  for (int top = 0; top < height; top += STRIP_ROWS) {
    for (int row = 0; row < STRIP_ROWS; row += 2) {
      const size_t chroma_offset = (size_t)min((top + row) / 2, chroma_height - 1) * chroma_width;
      const Rows in = {y + (size_t)min(top + row, height - 1) * width,
                       y + (size_t)min(top + row + 1, height - 1) * width, cb + chroma_offset, cr + chroma_offset};
      const Rows out = {strip[0][row], strip[0][row + 1], strip[1][row / 2], strip[2][row / 2]};
      convert_rows(&frame->weights, in, out, width, frame->use_vectors);
      pad_row(out.y0, width, padded);
      pad_row(out.y1, width, padded);
      pad_row(out.cb, chroma_width, padded / 2);
      pad_row(out.cr, chroma_width, padded / 2);
    }
    if (!scan) jpeg_write_raw_data(jpeg, strip, STRIP_ROWS);
    else if (!avx512_strip(scan, strip, top)) on_full(jpeg);
  }
}

static EncodeStatus compress(Encoder *encoder, const Frame *frame) {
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
  if (frame->use_vectors && has_avx512()) {
    Avx512Scan scan;
    if (!avx512_start(&scan, jpeg)) return ENCODE_NO_ROOM;
    write_strips(jpeg, frame, &scan);
    return avx512_finish(&scan, jpeg) ? ENCODE_OK : ENCODE_NO_ROOM;
  }
  write_strips(jpeg, frame, NULL);
  jpeg_finish_compress(jpeg);
  return ENCODE_OK;
}

EncodeStatus encode_jpeg(const Frame *frame, uint8_t *out, size_t *size, char message[ENCODE_MESSAGE_BYTES]) {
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
  const EncodeStatus status = compress(&encoder, frame);
  *size -= encoder.destination.free_in_buffer;
  jpeg_destroy_compress(&encoder.jpeg);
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
