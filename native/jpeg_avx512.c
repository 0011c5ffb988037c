// The coder for AVX-512 with VBMI2.
#include "jpeg_coder.h"

#ifdef HAS_CODERS
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512bw,avx512cd,avx512vbmi,avx512vbmi2,bmi,bmi2,lzcnt,popcnt")))
#define V(name) _mm512_##name
#define EACH_LANE _mm512_broadcast_i32x4
#define FIND_FF(vector) _tzcnt_u64(_mm512_cmpeq_epi8_mask(vector, _mm512_set1_epi8(-1)))
typedef __m512i Vector;
#include "jpeg_coder_vectors.h"

// A block's coefficients, in zigzag order.
typedef struct {
  __m512i low, high;
} Block;

// Half of a block's coefficients, from place `at` on.
INLINE __m512i quantise(const Tables *tables, int at, __m512i top_rows, __m512i bottom_rows) {
  const __m512i value = _mm512_permutex2var_epi16(top_rows, _mm512_loadu_si512(ZIGZAG + at), bottom_rows);
  const __m512i rounded = _mm512_add_epi16(_mm512_abs_epi16(value), _mm512_loadu_si512(tables->rounding + at));
  const __m512i size = _mm512_srlv_epi16(_mm512_mulhi_epu16(rounded, _mm512_loadu_si512(tables->reciprocal + at)),
                                         _mm512_loadu_si512(tables->shift + at));
  return _mm512_mask_sub_epi16(size, _mm512_movepi16_mask(value), _mm512_setzero_si512(), size);
}

// Four blocks that lie side by side.
TARGET static void transform(const Tables *tables, JSAMPARRAY rows, int x, Block blocks[4]) {
  __m512i v[8], halves[8];
  const __m512i starts = _mm512_setr_epi64(0, 0, 8, 8, 16, 16, 24, 24) * 0x0101010101010101;
  const __m512i order = EACH_LANE(_mm_loadu_si128((const __m128i *)PIXEL_ORDER)) | starts;
  EACH(i, 8) {
    v[i] = _mm512_permutexvar_epi8(order, _mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)(rows[i] + x))));
  }
  dct(v);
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

INLINE void list_symbols(Symbols *symbols, Block block, int *last_dc, __m512i places) {
  const uint64_t kept = places_to_code(_mm512_test_epi16_mask(block.low, block.low) |
                                       (uint64_t)_mm512_test_epi16_mask(block.high, block.high) << 32);
  int16_t *values = symbols->values + symbols->count;
  _mm512_storeu_si512(values, _mm512_maskz_compress_epi16((uint32_t)kept, block.low));
  _mm512_storeu_si512(values + _mm_popcnt_u32((uint32_t)kept), _mm512_maskz_compress_epi16(kept >> 32, block.high));
  _mm512_storeu_si512(symbols->places + 1 + symbols->count, _mm512_maskz_compress_epi8(kept, places));
  symbols->count += (size_t)_mm_popcnt_u64(kept);
  const int dc = (int16_t)_mm_cvtsi128_si32(_mm512_castsi512_si128(block.low));
  values[0] = (int16_t)(dc - *last_dc);
  *last_dc = dc;
}

INLINE __m512i look_up(const uint8_t table[SYMBOL_COUNT], __m512i index, __mmask64 is_high) {
  const __m512i low = _mm512_permutex2var_epi8(_mm512_loadu_si512(table), index, _mm512_loadu_si512(table + 64));
  return _mm512_mask_permutexvar_epi8(low, is_high, index, _mm512_loadu_si512(table + 128));
}

// The bits of 16 symbols, joined in pairs of at most 52.
INLINE void code_symbols(const Tables tables[2], const Symbols *symbols, size_t at, uint64_t *words,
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

TARGET static bool put_symbols(Scan *scan, const Symbols *symbols) {
  Words words;
  size_t pairs = 0;
  for (; 2 * pairs < symbols->count; pairs += 8) {
    code_symbols(scan->plan->tables, symbols, 2 * pairs, words.bits + pairs, words.lengths + pairs);
  }
  return put_words(scan, &words, pairs);
}

TARGET bool avx512_strip(Scan *scan, JSAMPARRAY strip[3], int top) {
  uint8_t numbers[64];
  for (uint8_t i = 0; i < 64; i++) numbers[i] = i;
  const __m512i luma_places = _mm512_loadu_si512(numbers), chroma_places = luma_places | _mm512_set1_epi8(IS_CHROMA);
  Symbols symbols = {0};
  for (int left = 0; left < scan->plan->width; left += BATCH_PIXELS) {
    Block luma[2][8], chroma[2][4];
    for (int i = 0; i < 4; i++) {
      transform(scan->plan->tables, strip[0] + 4 * (i & 2), left + 32 * (i & 1), luma[i / 2] + 4 * (i & 1));
    }
    for (int i = 0; i < 2; i++) transform(scan->plan->tables + 1, strip[1 + i], left / 2, chroma[i]);
    symbols.count = 0;
    for (int unit = 0; unit < 4 && left + 16 * unit < scan->plan->width; unit++) {
      EACH(i, 4) {
        const int row = i / 2, column = 2 * unit + i % 2;
        if (is_outside(scan, left + 8 * column, top + 8 * row)) {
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
#endif
