// The per-pixel work of finding shots. src/image/measures.ts says what each function gives, and has the same in
// TypeScript, with equal results.
#ifndef SHARDMILL_MEASURE_H
#define SHARDMILL_MEASURE_H

#include "resize.h"

enum { BLOCK = 8, MAX_RANGE = 15, MAX_PERCENT = 128, MAX_SMALL_SIDE = 1024 };

// The first two give false if there is no memory.
bool average_areas(Plane in, Plane out);
bool match_blocks(Plane from, Plane in, int range, float *matches);
double mean_difference(Plane a, Plane b);
double measure_texture(Plane in);
double share_between(Plane from, Plane at, Plane to, int low, int high);
void count_lit(Plane in, int threshold, uint16_t *rows, uint16_t *columns);
void measure_detail(Plane in, Plane out);

#endif
