// Scales a plane of bytes with an antialiased bicubic filter (Catmull-Rom, as Pillow's).
#ifndef SHARDMILL_RESIZE_H
#define SHARDMILL_RESIZE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  uint8_t *data;
  size_t stride;
  int width, height;
} Plane;

// Along one axis, output pixel i covers the input from start + i * step, for the length of one step.
typedef struct {
  double start, step;
} Span;

// False if there is no memory.
bool resize_plane(Plane in, Plane out, Span across, Span down);

#endif
