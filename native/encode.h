// Encodes one 4:2:0 frame as a JPEG, without leaving YUV.
#ifndef SHARDMILL_ENCODE_H
#define SHARDMILL_ENCODE_H

#include <stddef.h>

#include "convert.h"

enum { ENCODE_MESSAGE_BYTES = 200 };

typedef struct {
  uint8_t *y, *cb, *cr; // chroma sizes round up
  int luma_stride, chroma_stride;
  int width, height, quality;
  Weights weights;
  bool use_vectors;
} Frame;

typedef enum { ENCODE_OK, ENCODE_NO_ROOM, ENCODE_FAILED } EncodeStatus;

// `*size` is the room in `out` on entry and the JPEG's length on success. A failure fills `message`.
EncodeStatus encode_jpeg(const Frame *frame, uint8_t *out, size_t *size, char message[ENCODE_MESSAGE_BYTES]);

// The version of the libjpeg-turbo headers that this was built with.
const char *jpeg_version(void);

#endif
