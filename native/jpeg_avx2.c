// The coder for AVX2. Like the one for AVX-512, it lists the symbols of many blocks and then codes the list, so that no
// loop depends on how many a block has.
#include "jpeg_coder.h"

#ifdef HAS_CODERS
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,bmi,bmi2,lzcnt,popcnt")))
#define V(name) _mm256_##name
#define EACH_LANE _mm256_broadcastsi128_si256
#define FIND_FF(vector) _tzcnt_u32((uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(vector, _mm256_set1_epi8(-1))))
typedef __m256i Vector;
#include "jpeg_coder_vectors.h"

// An entry that writes nothing.
enum { NO_SYMBOL = SYMBOL_COUNT };

// Two blocks in zigzag order, one in each 128-bit lane.
typedef struct {
  __m128i eighths[8][2];
  uint64_t not_zero[2];
} __attribute__((aligned(32))) Pair;

// By a mask of 8 coefficients: the shuffle that moves those to the front, and the places that they come from.
static uint16_t packing_shuffles[256][8] __attribute__((aligned(16)));
static uint64_t packing_places[256];

#define SHUFFLE_FROM(place) (0x0100 + 0x0202 * (place))

__attribute__((constructor)) static void prepare_packing(void) {
  for (int mask = 0; mask < 256; mask++) {
    for (int place = 0, count = 0; place < 8; place++) {
      if (!(mask >> place & 1)) continue;
      packing_places[mask] |= (uint64_t)place << 8 * count;
      packing_shuffles[mask][count++] = SHUFFLE_FROM(place);
    }
  }
}

INLINE __m128i load_half(const void *from) { return _mm_loadu_si128(from); }
INLINE Vector load_twice(const void *from) { return EACH_LANE(load_half(from)); }

// The 8 coefficients from place `at` on. The compiler works out the shuffles, and drops the rows that give none.
INLINE Vector zigzag(const Vector rows[8], int at) {
  Vector result = _mm256_setzero_si256();
  EACH(row, 8) {
    bool is_used = false;
    EACH(i, 8) is_used |= ZIGZAG[at + i] / 8 == row;
#define ONE(i) (short)(ZIGZAG[at + i] / 8 == row ? SHUFFLE_FROM(ZIGZAG[at + i] % 8) : -1)
#define LANE ONE(0), ONE(1), ONE(2), ONE(3), ONE(4), ONE(5), ONE(6), ONE(7)
    if (is_used) result |= _mm256_shuffle_epi8(rows[row], _mm256_setr_epi16(LANE, LANE));
#undef LANE
#undef ONE
  }
  return result;
}

INLINE void transform(const Tables *tables, Vector v[8], Pair *pair) {
  dct(v);
  EACH(half, 2) {
    Vector sizes[4];
    EACH(i, 4) {
      const int at = 32 * half + 8 * i;
      const Vector value = zigzag(v, at);
      const Vector rounded = _mm256_add_epi16(_mm256_abs_epi16(value), load_twice(tables->rounding + at));
      sizes[i] = _mm256_mulhi_epu16(_mm256_mulhi_epu16(rounded, load_twice(tables->reciprocal + at)),
                                    load_twice(tables->scale + at));
      _mm256_store_si256((Vector *)pair->eighths[at / 8], _mm256_sign_epi16(sizes[i], value));
    }
    const Vector a = _mm256_cmpgt_epi8(_mm256_packs_epi16(sizes[0], sizes[1]), _mm256_setzero_si256());
    const Vector b = _mm256_cmpgt_epi8(_mm256_packs_epi16(sizes[2], sizes[3]), _mm256_setzero_si256());
    const int masks[2] = {_mm256_movemask_epi8(_mm256_permute2x128_si256(a, b, 0x20)),
                          _mm256_movemask_epi8(_mm256_permute2x128_si256(a, b, 0x31))};
    EACH(lane, 2) memcpy((uint8_t *)&pair->not_zero[lane] + 4 * half, &masks[lane], 4);
  }
}

// Two blocks that lie side by side.
TARGET static void transform_luma(const Tables *tables, JSAMPARRAY rows, int x, Pair *pair) {
  Vector v[8];
  const Vector order = load_twice(PIXEL_ORDER) | _mm256_setr_m128i(_mm_setzero_si128(), _mm_set1_epi8(8));
  EACH(i, 8) v[i] = _mm256_shuffle_epi8(load_twice(rows[i] + x), order);
  transform(tables, v, pair);
}

TARGET static void transform_chroma(const Tables *tables, JSAMPARRAY cb, JSAMPARRAY cr, int x, Pair *pair) {
  Vector v[8];
  EACH(i, 8) {
    const Vector blue = _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)(cb[i] + x)));
    const Vector red = _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)(cr[i] + x)));
    v[i] = _mm256_shuffle_epi8(_mm256_blend_epi32(blue, red, 0xf0), load_twice(PIXEL_ORDER));
  }
  transform(tables, v, pair);
}

// Fills the luma blocks outside the picture, in the MCU at `x` and `y`. Its first block is always inside.
TARGET static void fill_outside(const Scan *scan, int x, int y, Pair luma[2]) {
  for (int i = 1; i < 4; i++) {
    if (!is_outside(scan, x + 8 * (i % 2), y + 8 * (i / 2))) continue;
    luma[i / 2].eighths[0][i % 2] = luma[(i - 1) / 2].eighths[0][(i - 1) % 2] & _mm_cvtsi32_si128(0xffff);
    luma[i / 2].not_zero[i % 2] = 0;
  }
}

// Lists a block's symbols from `at` on, and gives where they end.
INLINE size_t list_symbols(Symbols *symbols, size_t at, const Pair *pair, int lane, int *last_dc, int first_place) {
  const uint64_t kept = places_to_code(pair->not_zero[lane]);
  const size_t start = at;
  EACH(i, 8) {
    if (i == 4 && kept >> 32 == 0) break;
    const size_t mask = kept >> 8 * i & 255;
    const uint64_t places = packing_places[mask] + 0x0101010101010101u * (first_place + 8 * i);
    _mm_storeu_si128((__m128i *)(symbols->values + at),
                     _mm_shuffle_epi8(pair->eighths[i][lane], load_half(packing_shuffles[mask])));
    memcpy(symbols->places + 1 + at, &places, sizeof places);
    at += (size_t)_mm_popcnt_u64(mask);
  }
  const int dc = (int16_t)_mm_cvtsi128_si32(pair->eighths[0][lane]);
  symbols->values[start] = (int16_t)(dc - *last_dc);
  *last_dc = dc;
  return at;
}

// Where 16 symbols are in `entries`.
INLINE Vector find_entries(const Symbols *symbols, size_t at) {
#define ALL(value) _mm256_set1_epi16(value)
  static const uint8_t SIZE_BY_DIGIT[3][16] = {{0, 1, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4},
                                               {0, 5, 6, 6, 7, 7, 7, 7, 8, 8, 8, 8, 8, 8, 8, 8},
                                               {0, 9, 10, 10, 11, 11, 11, 11}};
  const Vector value = _mm256_loadu_si256((const Vector *)(symbols->values + at)), magnitude = _mm256_abs_epi16(value);
  const Vector before = _mm256_cvtepu8_epi16(load_half(symbols->places + at));
  const Vector place = _mm256_cvtepu8_epi16(load_half(symbols->places + at + 1));
  Vector size = ALL(0);
  EACH(i, 3) {
    const Vector digit = _mm256_srli_epi16(magnitude, 4 * i) & ALL(15);
    size = _mm256_max_epu8(size, _mm256_shuffle_epi8(load_twice(SIZE_BY_DIGIT[i]), digit));
  }
  const Vector ac = _mm256_add_epi16(_mm256_slli_epi16(size, 4), _mm256_add_epi16(place, ~before));
  const Vector symbol = _mm256_blendv_epi8(ac, size | ALL(DC_SYMBOLS), _mm256_cmpeq_epi16(place & ALL(63), ALL(0)));
  return symbol | (_mm256_srai_epi16(value, 15) & ALL(256)) | _mm256_slli_epi16(place & ALL(IS_CHROMA), 3);
#undef ALL
}

// Four runs of bits.
typedef struct {
  Vector bits, lengths;
} Runs;

// The bits of 8 symbols, joined in pairs. A gather is slower than these loads on many processors.
INLINE Runs code_symbols(const uint32_t *entries, const uint16_t *indexes, const int16_t *values) {
#define ENTRY(i) _mm256_set1_epi32((int)entries[indexes[i]])
#define TWO(i) _mm256_blend_epi32(ENTRY(i), ENTRY(i + 1), 0xaa)
  const Vector entry =
      _mm256_blend_epi32(_mm256_blend_epi32(TWO(0), TWO(2), 0xcc), _mm256_blend_epi32(TWO(4), TWO(6), 0xcc), 0xf0);
#undef TWO
#undef ENTRY
  const Vector word = _mm256_add_epi32(_mm256_srli_epi32(entry, 5), _mm256_cvtepi16_epi32(load_half(values)));
  const Vector length = entry & _mm256_set1_epi32(31);
  const Vector first = _mm256_set1_epi64x(0xffffffff), second_length = _mm256_srli_epi64(length, 32);
  return (Runs){_mm256_sllv_epi64(word & first, second_length) | _mm256_srli_epi64(word, 32),
                _mm256_add_epi64(length & first, second_length)};
}

// Joins neighbours. The result holds for lengths up to 64.
INLINE Runs join(Runs a, Runs b) {
  const Vector second_lengths = _mm256_unpackhi_epi64(a.lengths, b.lengths);
  const Vector bits =
      _mm256_sllv_epi64(_mm256_unpacklo_epi64(a.bits, b.bits), second_lengths) | _mm256_unpackhi_epi64(a.bits, b.bits);
  const Vector lengths = _mm256_add_epi64(_mm256_unpacklo_epi64(a.lengths, b.lengths), second_lengths);
  return (Runs){_mm256_permute4x64_epi64(bits, 0xd8), _mm256_permute4x64_epi64(lengths, 0xd8)};
}

INLINE size_t add_runs(Words *words, size_t at, Runs runs) {
  _mm256_storeu_si256((Vector *)(words->bits + at), runs.bits);
  _mm256_storeu_si256((Vector *)(words->lengths + at), runs.lengths);
  return at + 4;
}

TARGET static bool put_symbols(Scan *scan, Symbols *symbols) {
  const size_t count = symbols->count;
  uint16_t indexes[MAX_SYMBOLS + SLACK];
  for (size_t at = 0; at < count; at += 16) _mm256_storeu_si256((Vector *)(indexes + at), find_entries(symbols, at));
  _mm256_storeu_si256((Vector *)(indexes + count), _mm256_set1_epi16(NO_SYMBOL));
  _mm256_storeu_si256((Vector *)(symbols->values + count), _mm256_setzero_si256());
  Words words;
  size_t word_count = 0;
  for (size_t at = 0; at < count; at += 16) {
    const Runs a = code_symbols(scan->plan->entries, indexes + at, symbols->values + at);
    const Runs b = code_symbols(scan->plan->entries, indexes + at + 8, symbols->values + at + 8);
    const Runs joined = join(a, b);
    const bool fits = !_mm256_movemask_epi8(_mm256_cmpgt_epi32(joined.lengths, _mm256_set1_epi32(56)));
    if (fits) word_count = add_runs(&words, word_count, joined);
    else word_count = add_runs(&words, add_runs(&words, word_count, a), b);
  }
  return put_words(scan, &words, word_count);
}

TARGET bool avx2_strip(Scan *scan, JSAMPARRAY strip[3], int top) {
  Symbols symbols = {0};
  for (int left = 0; left < scan->plan->width; left += BATCH_PIXELS) {
    Pair pairs[BATCH_PIXELS / 16][3];
    int units = 0;
    for (int x = left; x < left + BATCH_PIXELS && x < scan->plan->width; x += 16, units++) {
      for (int row = 0; row < 2; row++) transform_luma(scan->plan->tables, strip[0] + 8 * row, x, &pairs[units][row]);
      transform_chroma(scan->plan->tables + 1, strip[1], strip[2], x / 2, &pairs[units][2]);
      if (is_outside(scan, x + 8, top + 8)) fill_outside(scan, x, top, pairs[units]);
    }
    size_t count = 0;
    for (int unit = 0; unit < units; unit++) {
      EACH(i, 4) count = list_symbols(&symbols, count, &pairs[unit][i / 2], i % 2, scan->last_dc, 0);
      EACH(i, 2) count = list_symbols(&symbols, count, &pairs[unit][2], i, scan->last_dc + 1 + i, IS_CHROMA);
    }
    symbols.count = count;
    if (!put_symbols(scan, &symbols)) return false;
  }
  return true;
}
#endif
