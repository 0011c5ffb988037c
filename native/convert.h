// Converts 4:2:0 rows from a video's matrix and range to JPEG's (BT.601, full range).
#ifndef SHARDMILL_CONVERT_H
#define SHARDMILL_CONVERT_H

#include <stdbool.h>
#include <stdint.h>

// Each output plane is a weighted sum of the input planes. Weights are in Q14.
typedef struct {
  int16_t black;
  int16_t y_y, y_cb, y_cr;
  int16_t cb_cb, cb_cr;
  int16_t cr_cb, cr_cr;
} Weights;

// Two rows of luma and the row of chroma that they share.
typedef struct {
  uint8_t *y0, *y1, *cb, *cr;
} Rows;

// `kr` and `kb` are the source matrix's luma shares of red and blue.
Weights weights_for(double kr, double kb, bool full_range);

// Converts `width` pixels. The vector and plain versions give the same bytes.
void convert_rows(const Weights *weights, Rows in, Rows out, int width, bool use_vectors);

// "avx2", "neon" or "none".
const char *vector_instructions(void);

#endif
