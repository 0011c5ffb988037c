// The starts of libav's public structs, as of FFmpeg 8. node-av exports no symbol of libav and has no headers to
// include. src/video/libav/handles.ts checks these layouts against the binding before it relies on them.
#ifndef SHARDMILL_LIBAV_H
#define SHARDMILL_LIBAV_H

#include <stdint.h>

// What a packet or a frame of node-av wraps: an ObjectWrap of node-addon-api, and then the struct's address.
typedef struct {
  void *object_wrap[4];
  void *inner;
} AvWrapper;

typedef struct {
  void *buf;
  int64_t pts, dts;
  uint8_t *data;
  int size;
} AvPacket;

typedef struct {
  uint8_t *data[8];
  int linesize[8];
  uint8_t **extended_data;
  int width, height, nb_samples, format;
} AvFrame;

enum { AV_YUV420P = 0, AV_YUVJ420P = 12 };

#endif
