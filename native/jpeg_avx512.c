#include "jpeg_avx512.h"

#if defined(__x86_64__) && (__GNUC__ >= 9 || __clang_major__ >= 9)
#include <immintrin.h>
#include <string.h>

#define AVX512 __attribute__((target("avx512f,avx512bw,avx512cd,avx512vbmi,avx512vbmi2,bmi,bmi2,lzcnt,popcnt")))
#define INLINE AVX512 static inline __attribute__((always_inline))
#define EACH(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < (count); i++)

enum { DC_SYMBOLS = 176, IS_CHROMA = 64, HEADER_BYTES = 700 };
// Four MCUs are coded at a time. Vector stores run past the last symbol.
enum { MAX_SYMBOLS = 4 * 6 * 64, SLACK = 64 };

static const uint16_t ZIGZAG[64] = {0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,
                                    12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13, 6,  7,  14, 21, 28,
                                    35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51,
                                    58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

// A block's coefficients, in zigzag order.
typedef struct {
  __m512i low, high;
} Block;

// The coefficients to be coded, each with its place in its block. `places` starts at 1, so each has one before it.
typedef struct {
  int16_t values[MAX_SYMBOLS + SLACK];
  uint8_t places[1 + MAX_SYMBOLS + SLACK];
  size_t count;
} Symbols;

bool has_avx512(void) {
  return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
         __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2");
}

// Rounded division by 8 times the quantiser, as one multiplication and a shift that are exact for 16 bits.
static void prepare_divisors(Avx512Tables *tables, const JQUANT_TBL *quantisers) {
  for (int i = 0; i < 64; i++) {
    const uint32_t divisor = 8u * quantisers->quantval[ZIGZAG[i]];
    const int shift = 31 - __builtin_clz(divisor - 1);
    const uint32_t whole = (1u << (16 + shift)) / divisor, rest = (1u << (16 + shift)) % divisor;
    tables->rounding[i] = (uint16_t)(divisor / 2 + (rest > 0 && rest <= divisor / 2));
    tables->reciprocal[i] = (uint16_t)(whole + (rest > divisor / 2));
    tables->shift[i] = (uint16_t)shift;
  }
}

static void prepare_codes(Avx512Tables *tables, const JHUFF_TBL *table, bool is_dc) {
  for (unsigned length = 1, code = 0, next = 0; length <= 16; length++, code <<= 1) {
    for (int i = 0; i < table->bits[length]; i++, code++) {
      const int symbol = table->huffval[next++], at = is_dc ? DC_SYMBOLS + symbol : 16 * (symbol & 15) + (symbol >> 4);
      tables->code[at] = (uint8_t)code;
      tables->length[at] = (uint8_t)length;
    }
  }
}

static void put_segment(Avx512Scan *scan, uint8_t marker, const uint8_t *content, size_t length) {
  memcpy(scan->out, (uint8_t[]){0xff, marker, 0, (uint8_t)(length + 2)}, 4);
  memcpy(scan->out + 4, content, length);
  scan->out += 4 + length;
}

static void put_codes(Avx512Scan *scan, const JHUFF_TBL *table, uint8_t number) {
  uint8_t content[17 + 256] = {number};
  size_t count = 0;
  for (int length = 1; length <= 16; length++) count += content[length] = table->bits[length];
  memcpy(content + 17, table->huffval, count);
  put_segment(scan, 0xc4, content, 17 + count);
}

bool avx512_start(Avx512Scan *scan, j_compress_ptr jpeg) {
  if (jpeg->dest->free_in_buffer < HEADER_BYTES) return false;
  const int width = (int)jpeg->image_width, height = (int)jpeg->image_height;
  *scan = (Avx512Scan){.width = width, .height = height, .out = jpeg->dest->next_output_byte};
  scan->end = scan->out + jpeg->dest->free_in_buffer;
  for (uint8_t number = 0; number < 2; number++) {
    uint8_t content[65] = {number};
    for (int i = 0; i < 64; i++) content[1 + i] = (uint8_t)jpeg->quant_tbl_ptrs[number]->quantval[ZIGZAG[i]];
    put_segment(scan, 0xdb, content, sizeof content);
    prepare_divisors(&scan->tables[number], jpeg->quant_tbl_ptrs[number]);
  }
  const uint8_t frame[] = {8, height >> 8, height, width >> 8, width, 3, 1, 0x22, 0, 2, 0x11, 1, 3, 0x11, 1};
  put_segment(scan, 0xc0, frame, sizeof frame);
  for (uint8_t number = 0; number < 2; number++) {
    put_codes(scan, jpeg->dc_huff_tbl_ptrs[number], number);
    put_codes(scan, jpeg->ac_huff_tbl_ptrs[number], 0x10 | number);
    prepare_codes(&scan->tables[number], jpeg->dc_huff_tbl_ptrs[number], true);
    prepare_codes(&scan->tables[number], jpeg->ac_huff_tbl_ptrs[number], false);
  }
  put_segment(scan, 0xda, (uint8_t[]){3, 1, 0, 2, 0x11, 3, 0x11, 0, 63, 0}, 10);
  return true;
}

// Each 128-bit lane of the eight vectors is one block.
INLINE void transpose(__m512i v[8]) {
  __m512i a[8], b[8];
  EACH(i, 4) {
    a[i] = _mm512_unpacklo_epi16(v[2 * i], v[2 * i + 1]);
    a[i + 4] = _mm512_unpackhi_epi16(v[2 * i], v[2 * i + 1]);
  }
  EACH(i, 4) {
    b[i + (i & 2)] = _mm512_unpacklo_epi32(a[2 * i], a[2 * i + 1]);
    b[i + (i & 2) + 2] = _mm512_unpackhi_epi32(a[2 * i], a[2 * i + 1]);
  }
  EACH(i, 4) {
    v[2 * i] = _mm512_unpacklo_epi64(b[2 * i], b[2 * i + 1]);
    v[2 * i + 1] = _mm512_unpackhi_epi64(b[2 * i], b[2 * i + 1]);
  }
}

// 32-bit sums of 16-bit products, for the low and the high half of each lane.
INLINE Block products(__m512i x, int x_weight, __m512i y, int y_weight) {
  const __m512i weights = _mm512_set1_epi32(y_weight * 65536 + (x_weight & 0xffff));
  return (Block){_mm512_madd_epi16(_mm512_unpacklo_epi16(x, y), weights),
                 _mm512_madd_epi16(_mm512_unpackhi_epi16(x, y), weights)};
}

INLINE __m512i descale(Block sums, unsigned shift) {
  const __m512i half = _mm512_set1_epi32(1 << (shift - 1));
  return _mm512_packs_epi32(_mm512_srai_epi32(_mm512_add_epi32(sums.low, half), shift),
                            _mm512_srai_epi32(_mm512_add_epi32(sums.high, half), shift));
}

// One pass of libjpeg's accurate integer DCT, with its constants multiplied out. It rounds where libjpeg does.
INLINE void dct_pass(__m512i v[8], bool is_first) {
  static const int ODD[4][4] = {{11363, 9633, 6437, 2260},
                                {9633, -2259, -11362, -6436},
                                {6437, -11362, 2261, 9633},
                                {2260, -6436, 9633, -11363}};
  const unsigned shift = is_first ? 11 : 15;
  __m512i sum[4], gap[4];
  EACH(i, 4) {
    sum[i] = _mm512_add_epi16(v[i], v[7 - i]);
    gap[i] = _mm512_sub_epi16(v[i], v[7 - i]);
  }
  const __m512i outer = _mm512_add_epi16(sum[0], sum[3]), inner = _mm512_add_epi16(sum[1], sum[2]);
  EACH(i, 2) {
    const __m512i value = i == 0 ? _mm512_add_epi16(outer, inner) : _mm512_sub_epi16(outer, inner);
    v[4 * i] = is_first ? _mm512_slli_epi16(value, 2) : _mm512_mulhrs_epi16(value, _mm512_set1_epi16(1 << 13));
  }
  const __m512i outer_gap = _mm512_sub_epi16(sum[0], sum[3]), inner_gap = _mm512_sub_epi16(sum[1], sum[2]);
  v[2] = descale(products(outer_gap, 10703, inner_gap, 4433), shift);
  v[6] = descale(products(outer_gap, 4433, inner_gap, -10704), shift);
  EACH(i, 4) {
    const Block a = products(gap[0], ODD[i][0], gap[1], ODD[i][1]), b = products(gap[2], ODD[i][2], gap[3], ODD[i][3]);
    v[2 * i + 1] = descale((Block){_mm512_add_epi32(a.low, b.low), _mm512_add_epi32(a.high, b.high)}, shift);
  }
}

// Half of a block's coefficients, from place `at` on.
INLINE __m512i quantise(const Avx512Tables *tables, int at, __m512i top_rows, __m512i bottom_rows) {
  const __m512i value = _mm512_permutex2var_epi16(top_rows, _mm512_loadu_si512(ZIGZAG + at), bottom_rows);
  const __m512i rounded = _mm512_add_epi16(_mm512_abs_epi16(value), _mm512_loadu_si512(tables->rounding + at));
  const __m512i size = _mm512_srlv_epi16(_mm512_mulhi_epu16(rounded, _mm512_loadu_si512(tables->reciprocal + at)),
                                         _mm512_loadu_si512(tables->shift + at));
  return _mm512_mask_sub_epi16(size, _mm512_movepi16_mask(value), _mm512_setzero_si512(), size);
}

// Four blocks that lie side by side.
AVX512 static void transform(const Avx512Tables *tables, JSAMPARRAY rows, int x, Block blocks[4]) {
  __m512i v[8], halves[8];
  EACH(i, 8) {
    const __m512i pixels = _mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)(rows[i] + x)));
    v[i] = _mm512_sub_epi16(pixels, _mm512_set1_epi16(128));
  }
  EACH(pass, 2) {
    transpose(v);
    dct_pass(v, pass == 0);
  }
  EACH(half, 2) {
    const __m512i *own = v + 4 * half;
    const __m512i a = _mm512_shuffle_i64x2(own[0], own[1], 0x44), b = _mm512_shuffle_i64x2(own[2], own[3], 0x44);
    const __m512i c = _mm512_shuffle_i64x2(own[0], own[1], 0xee), d = _mm512_shuffle_i64x2(own[2], own[3], 0xee);
    halves[half] = _mm512_shuffle_i64x2(a, b, 0x88);
    halves[half + 2] = _mm512_shuffle_i64x2(a, b, 0xdd);
    halves[half + 4] = _mm512_shuffle_i64x2(c, d, 0x88);
    halves[half + 6] = _mm512_shuffle_i64x2(c, d, 0xdd);
  }
  EACH(i, 4) {
    blocks[i] = (Block){quantise(tables, 0, halves[2 * i], halves[2 * i + 1]),
                        quantise(tables, 32, halves[2 * i], halves[2 * i + 1])};
  }
}

// The two special symbols need no case of their own. The end of a block is coded as a zero right after the last
// coefficient would be, and a run of 16 zeros as a zero after 15 others.
INLINE void list_symbols(Symbols *symbols, Block block, int *last_dc, __m512i places) {
  uint64_t kept = 1 | _mm512_test_epi16_mask(block.low, block.low) |
                  (uint64_t)_mm512_test_epi16_mask(block.high, block.high) << 32;
  const uint64_t to_last = ~0ull >> _lzcnt_u64(kept);
  for (;;) {
    uint64_t runs = ~kept & to_last;
    EACH(i, 4) runs &= runs << (1 << i);
    if (runs == 0) break;
    kept |= _blsi_u64(runs);
  }
  kept |= to_last + 1;
  int16_t *values = symbols->values + symbols->count;
  _mm512_storeu_si512(values, _mm512_maskz_compress_epi16((uint32_t)kept, block.low));
  _mm512_storeu_si512(values + _mm_popcnt_u32((uint32_t)kept), _mm512_maskz_compress_epi16(kept >> 32, block.high));
  _mm512_storeu_si512(symbols->places + 1 + symbols->count, _mm512_maskz_compress_epi8(kept, places));
  symbols->count += (size_t)_mm_popcnt_u64(kept);
  const int dc = (int16_t)_mm_cvtsi128_si32(_mm512_castsi512_si128(block.low));
  values[0] = (int16_t)(dc - *last_dc);
  *last_dc = dc;
}

INLINE __m512i look_up(const uint8_t table[192], __m512i index, __mmask64 is_high) {
  const __m512i low = _mm512_permutex2var_epi8(_mm512_loadu_si512(table), index, _mm512_loadu_si512(table + 64));
  return _mm512_mask_permutexvar_epi8(low, is_high, index, _mm512_loadu_si512(table + 128));
}

// The bits of 16 symbols, joined in pairs of at most 52.
INLINE void code_symbols(const Avx512Tables tables[2], const Symbols *symbols, size_t at, uint64_t *words,
                         uint64_t *lengths) {
#define ALL(value) _mm512_set1_epi32(value)
  const __mmask16 is_real = (__mmask16)_bzhi_u32(0xffff, symbols->count - at < 16 ? symbols->count - at : 16);
  const __m512i value = _mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i *)(symbols->values + at)));
  const __m512i before = _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)(symbols->places + at)));
  const __m512i place = _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)(symbols->places + at + 1)));
  const __m512i size = _mm512_sub_epi32(ALL(32), _mm512_lzcnt_epi32(_mm512_abs_epi32(value)));
  const __m512i ac = _mm512_add_epi32(_mm512_slli_epi32(size, 4), _mm512_add_epi32(place, ~before));
  const __m512i index = _mm512_mask_add_epi32(ac, _mm512_testn_epi32_mask(place, ALL(63)), size, ALL(DC_SYMBOLS));
  const __mmask64 is_high = _mm512_movepi8_mask(index);
  const __mmask16 is_chroma = _mm512_test_epi32_mask(place, ALL(IS_CHROMA));
  const __m512i code = _mm512_mask_blend_epi32(is_chroma, look_up(tables[0].code, index, is_high),
                                               look_up(tables[1].code, index, is_high));
  const __m512i code_length = _mm512_mask_blend_epi32(is_chroma, look_up(tables[0].length, index, is_high),
                                                      look_up(tables[1].length, index, is_high));
  const __m512i length = _mm512_maskz_add_epi32(is_real, code_length & ALL(255), size);
  const __m512i digits = _mm512_add_epi32(value, _mm512_srai_epi32(value, 31)) & ~_mm512_sllv_epi32(ALL(-1), size);
  const __m512i word = (_mm512_sllv_epi32(code | ALL(~255), size) | digits) & ~_mm512_sllv_epi32(ALL(-1), length);
  const __m512i first = _mm512_set1_epi64(0xffffffff), second_length = _mm512_srli_epi64(length, 32);
  _mm512_storeu_si512(words, _mm512_sllv_epi64(word & first, second_length) | _mm512_srli_epi64(word, 32));
  _mm512_storeu_si512(lengths, _mm512_add_epi64(length & first, second_length));
#undef ALL
}

// A zero goes after each 0xff. 64 bytes after `end` must be readable.
AVX512 static bool put_stuffed(Avx512Scan *scan, const uint8_t *bytes, const uint8_t *end) {
  if (scan->end - scan->out < 2 * (end - bytes) + SLACK) return false;
  uint8_t *out = scan->out;
  while (bytes < end) {
    const __m512i next = _mm512_loadu_si512(bytes);
    const long plain = (long)_tzcnt_u64(_mm512_cmpeq_epi8_mask(next, _mm512_set1_epi8(-1)));
    const long limit = end - bytes < 63 ? end - bytes : 63, count = plain < limit ? plain + 1 : limit;
    _mm512_storeu_si512(out, next);
    out[count] = 0;
    out += count + (plain < limit);
    bytes += count;
  }
  scan->out = out;
  return true;
}

AVX512 static bool put_symbols(Avx512Scan *scan, const Symbols *symbols) {
  uint64_t words[MAX_SYMBOLS / 2], lengths[MAX_SYMBOLS / 2], bits = scan->bits, count = scan->bit_count;
  uint8_t bytes[4 * MAX_SYMBOLS + SLACK], *end = bytes;
  size_t pairs = 0;
  for (; 2 * pairs < symbols->count; pairs += 8) {
    code_symbols(scan->tables, symbols, 2 * pairs, words + pairs, lengths + pairs);
  }
  for (size_t start = 0; start < pairs; start += 8) {
    EACH(i, 8) {
      bits = bits << lengths[start + i] | words[start + i];
      count += lengths[start + i];
      const uint64_t aligned = __builtin_bswap64(bits << (-count & 63));
      memcpy(end, &aligned, sizeof aligned);
      end += count >> 3;
      count &= 7;
    }
  }
  scan->bits = bits;
  scan->bit_count = (unsigned)count;
  return put_stuffed(scan, bytes, end);
}

AVX512 bool avx512_strip(Avx512Scan *scan, JSAMPARRAY strip[3], int top) {
  uint8_t numbers[64];
  for (uint8_t i = 0; i < 64; i++) numbers[i] = i;
  const __m512i luma_places = _mm512_loadu_si512(numbers), chroma_places = luma_places | _mm512_set1_epi8(IS_CHROMA);
  Symbols symbols = {0};
  for (int left = 0; left < scan->width; left += AVX512_PIXELS) {
    Block luma[2][8], chroma[2][4];
    for (int i = 0; i < 4; i++) transform(scan->tables, strip[0] + 4 * (i & 2), left + 32 * (i & 1), luma[i / 2] + 4 * (i & 1));
    for (int i = 0; i < 2; i++) transform(scan->tables + 1, strip[1 + i], left / 2, chroma[i]);
    symbols.count = 0;
    for (int unit = 0; unit < 4 && left + 16 * unit < scan->width; unit++) {
      EACH(i, 4) {
        const int row = i / 2, column = 2 * unit + i % 2;
        // libjpeg fills a block that lies outside the picture with the level of the one before it.
        if (top + 8 * row >= scan->height || left + 8 * column >= scan->width) {
          luma[row][column] = (Block){_mm512_maskz_set1_epi16(1, (short)scan->last_dc[0]), _mm512_setzero_si512()};
        }
        list_symbols(&symbols, luma[row][column], scan->last_dc, luma_places);
      }
      EACH(i, 2) list_symbols(&symbols, chroma[i][unit], scan->last_dc + 1 + i, chroma_places);
    }
    if (!put_symbols(scan, &symbols)) return false;
  }
  return true;
}

bool avx512_finish(Avx512Scan *scan, j_compress_ptr jpeg) {
  const uint8_t last[SLACK] = {(uint8_t)(scan->bits << (8 - scan->bit_count) | 0xffu >> scan->bit_count)};
  if (!put_stuffed(scan, last, last + (scan->bit_count > 0))) return false;
  memcpy(scan->out, (uint8_t[]){0xff, 0xd9}, 2);
  jpeg->dest->free_in_buffer = (size_t)(scan->end - scan->out) - 2;
  return true;
}

#else
#pragma GCC diagnostic ignored "-Wunused-parameter"

bool has_avx512(void) { return false; }
bool avx512_start(Avx512Scan *scan, j_compress_ptr jpeg) { return false; }
bool avx512_strip(Avx512Scan *scan, JSAMPARRAY strip[3], int top) { return false; }
bool avx512_finish(Avx512Scan *scan, j_compress_ptr jpeg) { return false; }
#endif
