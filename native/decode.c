#include "decode.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

#if JPEG_LIB_VERSION >= 70
#define BLOCK_SIDE(component) ((component)->DCT_v_scaled_size)
#define LUMA_ROWS(jpeg) ((jpeg)->max_v_samp_factor * (jpeg)->min_DCT_v_scaled_size)
#else
#define BLOCK_SIDE(component) ((component)->DCT_scaled_size)
#define LUMA_ROWS(jpeg) ((jpeg)->max_v_samp_factor * (jpeg)->min_DCT_scaled_size)
#endif

enum { MAX_PIXELS = 1 << 26, MAX_SCANS = 100, MAX_ROWS = MAX_SAMP_FACTOR * 2 * DCTSIZE };

typedef struct {
  struct jpeg_decompress_struct jpeg; // first, so that libjpeg's pointer is also ours
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf escape;
} Decoder;

static void give_up(j_common_ptr jpeg) { longjmp(((Decoder *)jpeg)->escape, 1); }

// A warning stops the decoding, since libjpeg would make up the pixels that it lacks.
static void on_message(j_common_ptr jpeg, int level) {
  if (level < 0) give_up(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
  if (((Decoder *)jpeg)->jpeg.input_scan_number > MAX_SCANS) give_up(jpeg);
}

static void read_planes(j_decompress_ptr jpeg, Plane planes[3]) {
  JSAMPROW rows[3][MAX_ROWS];
  int row_counts[3];
  for (int i = 0; i < 3; i++) {
    const jpeg_component_info *component = &jpeg->comp_info[i];
    row_counts[i] = component->v_samp_factor * BLOCK_SIDE(component);
    const size_t stride = (size_t)(component->width_in_blocks + MAX_SAMP_FACTOR) * BLOCK_SIDE(component);
    // libjpeg frees this with its own memory.
    uint8_t *data = jpeg->mem->alloc_large((j_common_ptr)jpeg, JPOOL_PERMANENT,
                                           stride * row_counts[i] * jpeg->total_iMCU_rows);
    planes[i] = (Plane){data, stride, (int)component->downsampled_width, (int)component->downsampled_height};
  }
  for (size_t strip = 0; strip < jpeg->total_iMCU_rows; strip++) {
    for (int i = 0; i < 3; i++) {
      for (int row = 0; row < row_counts[i]; row++) {
        rows[i][row] = planes[i].data + (strip * row_counts[i] + row) * planes[i].stride;
      }
    }
    jpeg_read_raw_data(jpeg, (JSAMPARRAY[]){rows[0], rows[1], rows[2]}, (JDIMENSION)LUMA_ROWS(jpeg));
  }
}

static __attribute__((noinline)) DecodeStatus decompress(j_decompress_ptr jpeg, const Window *window) {
  jpeg_read_header(jpeg, TRUE);
  const unsigned width = jpeg->image_width, height = jpeg->image_height;
  if (jpeg->jpeg_color_space != JCS_YCbCr || jpeg->num_components != 3 || jpeg->data_precision != 8 ||
      jpeg->arith_code || (uint64_t)width * height > MAX_PIXELS) {
    return DECODE_DECLINED;
  }
  unsigned shrink = 8;
  while (shrink > 1 && (width < shrink * window->scaled_width || height < shrink * window->scaled_height)) shrink /= 2;
  jpeg->scale_num = 1;
  jpeg->scale_denom = shrink;
  jpeg->raw_data_out = TRUE;
  jpeg_start_decompress(jpeg);
  Plane planes[3];
  read_planes(jpeg, planes);
  double across[3], down[3]; // the plane's pixels for each of the scaled picture
  for (int i = 0; i < 3; i++) {
    const jpeg_component_info *component = &jpeg->comp_info[i];
    // A plane that no scan holds would be left as it was allocated.
    if (!component->quant_table) return DECODE_DECLINED;
    const double scale = (double)BLOCK_SIDE(component) / DCTSIZE;
    across[i] = scale * width * component->h_samp_factor / jpeg->max_h_samp_factor / window->scaled_width;
    down[i] = scale * height * component->v_samp_factor / jpeg->max_v_samp_factor / window->scaled_height;
  }
  jpeg_finish_decompress(jpeg);
  for (int i = 0; i < 3; i++) {
    const int step = i == 0 ? 1 : 2;
    if (!resize_plane(planes[i], window->planes[i], (Span){window->left * across[i], step * across[i]},
                      (Span){window->top * down[i], step * down[i]})) {
      return DECODE_NO_MEMORY;
    }
  }
  return DECODE_OK;
}

static DecodeStatus run(Decoder *decoder, const uint8_t *bytes, size_t length, const Window *window) {
  if (setjmp(decoder->escape)) return decoder->errors.msg_code == JERR_OUT_OF_MEMORY ? DECODE_NO_MEMORY : DECODE_DECLINED;
  jpeg_create_decompress(&decoder->jpeg);
  decoder->jpeg.progress = &decoder->progress;
  jpeg_mem_src(&decoder->jpeg, bytes, length);
  return decompress(&decoder->jpeg, window);
}

DecodeStatus decode_jpeg(const uint8_t *bytes, size_t length, const Window *window) {
  Decoder decoder = {.progress = {.progress_monitor = on_progress}};
  decoder.jpeg.err = jpeg_std_error(&decoder.errors);
  decoder.errors.error_exit = give_up;
  decoder.errors.emit_message = on_message;
  const DecodeStatus status = run(&decoder, bytes, length, window);
  jpeg_destroy_decompress(&decoder.jpeg);
  return status;
}
