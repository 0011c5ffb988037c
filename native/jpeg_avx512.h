// The DCT, quantisation and Huffman coding of a 4:2:0 baseline scan with AVX-512. It gives the bytes that libjpeg-turbo
// gives, whose own vector code stops at AVX2, and at SSE2 for Huffman coding.
#ifndef SHARDMILL_JPEG_AVX512_H
#define SHARDMILL_JPEG_AVX512_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include <jpeglib.h>

// The rows of a strip must be readable up to a multiple of this many luma pixels.
enum { AVX512_PIXELS = 64 };

// For luma, or for chroma.
typedef struct {
  uint16_t rounding[64], reciprocal[64], shift[64];
  // By 16 times a coefficient's size plus the zeros before it; or for DC, by 176 plus its size. Only a code's low byte
  // is kept: in the standard tables, all the bits above it are ones.
  uint8_t code[192], length[192];
} Avx512Tables;

typedef struct {
  Avx512Tables tables[2];
  int width, height, last_dc[3];
  uint64_t bits;  // the low `bit_count` of them are not written yet
  unsigned bit_count;
  uint8_t *out, *end;
} Avx512Scan;

bool has_avx512(void);

// Each of these gives false if the output has no room.

// Writes the tables and headers. `jpeg` has the standard Huffman tables, and has written the start of the file.
bool avx512_start(Avx512Scan *scan, j_compress_ptr jpeg);
// Codes 16 rows, of which `top` is the first.
bool avx512_strip(Avx512Scan *scan, JSAMPARRAY strip[3], int top);
bool avx512_finish(Avx512Scan *scan, j_compress_ptr jpeg);

#endif
