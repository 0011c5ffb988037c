// Decodes a YCbCr JPEG to 4:2:0 planes of another size, without leaving YUV.
#ifndef SHARDMILL_DECODE_H
#define SHARDMILL_DECODE_H

#include "resize.h"

// The picture is scaled to this size, and `planes` get the part that starts at `left` and `top`.
typedef struct {
  int scaled_width, scaled_height, left, top;
  Plane planes[3];
} Window;

// It declines whatever is broken, draws a warning, is not YCbCr or is very large.
typedef enum { DECODE_OK, DECODE_DECLINED, DECODE_NO_MEMORY } DecodeStatus;

DecodeStatus decode_jpeg(const uint8_t *bytes, size_t length, const Window *window);

#endif
