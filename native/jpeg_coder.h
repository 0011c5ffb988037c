// Our own coders of a 4:2:0 baseline JPEG. They give the bytes that libjpeg-turbo gives, whose Huffman coding stops at
// SSE2. jpeg_coder.c holds their tables and headers, and jpeg_coder_vectors.h the steps that are the same at either vector width.
#ifndef SHARDMILL_JPEG_CODER_H
#define SHARDMILL_JPEG_CODER_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include <jpeglib.h>

#if defined(__x86_64__) && (__GNUC__ >= 9 || __clang_major__ >= 9)
#define HAS_CODERS
#endif

// Four MCUs are coded at a time. The rows of a strip must be readable up to a multiple of this many luma pixels.
enum { BATCH_PIXELS = 64 };

// A symbol's number is 16 times its coefficient's size plus the zeros before it; or for DC, this plus its size.
enum { DC_SYMBOLS = 176, SYMBOL_COUNT = 192 };

enum { HEADER_BYTES = 700 };

static const uint16_t ZIGZAG[64] = {0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,
                                    12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13, 6,  7,  14, 21, 28,
                                    35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51,
                                    58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

// The quantiser and Huffman tables of luma, or of chroma.
typedef struct {
  // In zigzag order. AVX2 cannot shift each 16-bit number by its own count, so it multiplies by `scale`.
  uint16_t rounding[64], reciprocal[64], shift[64], scale[64];
  // For AVX-512. Only a code's low byte is kept: in the standard tables, all the bits above it are ones.
  uint8_t code[SYMBOL_COUNT], length[SYMBOL_COUNT];
} Tables;

// All that frames of one size and quality share.
typedef struct {
  int width, height;
  uint8_t header[HEADER_BYTES];
  size_t header_length;
  Tables tables[2];
  // For AVX2, by table, sign and symbol. Adding the coefficient to bits 5 and up gives all that is written for it, and
  // the bits below hold the length of that.
  uint32_t entries[2 * 2 * 256];
} Plan;

typedef struct {
  const Plan *plan;
  int last_dc[3];
  uint64_t bits; // the low `bit_count` of them are not written yet
  unsigned bit_count;
  uint8_t *out, *end;
} Scan;

// Codes 16 rows, of which `top` is the first. This, `scan_start` and `scan_finish` give false if there is no room.
typedef bool StripCoder(Scan *scan, JSAMPARRAY strip[3], int top);
StripCoder avx2_strip, avx512_strip;

// The fastest coder that may run here, or NULL.
StripCoder *strip_coder(void);
// "avx512", "avx2" or "libjpeg".
const char *coder_name(void);

// `jpeg` has its size and quantisers set, and the standard Huffman tables.
void make_plan(Plan *plan, j_compress_ptr jpeg);
bool scan_start(Scan *scan, const Plan *plan, uint8_t *out, size_t room);
bool scan_finish(Scan *scan);

#endif
