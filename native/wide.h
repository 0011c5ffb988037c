// The DCT, quantisation and Huffman coding of a 4:2:0 baseline scan with AVX-512. It gives the bytes that libjpeg-turbo
// gives, whose own vector code stops at AVX2, and at SSE2 for Huffman coding.
#ifndef SHARDMILL_WIDE_H
#define SHARDMILL_WIDE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include <jpeglib.h>

// The rows of a strip must be readable up to a multiple of this many luma pixels.
enum { WIDE_PIXELS = 64 };

// For luma, or for chroma.
typedef struct {
  uint16_t rounding[64], reciprocal[64], shift[64];
  // By 16 times a coefficient's size plus the zeros before it; or for DC, by 176 plus its size. Only a code's low byte
  // is kept: in the standard tables, all the bits above it are ones.
  uint8_t code[192], length[192];
} WideTables;

typedef struct {
  WideTables tables[2];
  int width, height, last_dc[3];
  uint64_t bits;  // the low `bit_count` of them are not written yet
  unsigned bit_count;
  uint8_t *out, *end;
} WideScan;

bool has_wide_vectors(void);

// Each of these gives false if the output has no room.

// Writes the tables and headers. `jpeg` has the standard Huffman tables, and has written the start of the file.
bool wide_start(WideScan *scan, j_compress_ptr jpeg);
// Codes 16 rows, of which `top` is the first.
bool wide_strip(WideScan *scan, JSAMPARRAY strip[3], int top);
bool wide_finish(WideScan *scan, j_compress_ptr jpeg);

#endif
