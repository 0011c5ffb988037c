// The steps that both coders share. The file that includes this defines TARGET, the type Vector, and these:
//   V(name)          the intrinsic of that name for a Vector
//   EACH_LANE(lane)  a Vector with these 128 bits in every lane
//   FIND_FF(vector)  the index of the first byte that is 0xff, or else the count of bytes
#include <string.h>

#define INLINE TARGET static inline __attribute__((always_inline))
#define EACH(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < (count); i++)

// Vector stores run past the last symbol.
enum { MAX_SYMBOLS = BATCH_PIXELS / 16 * 6 * 64, SLACK = 64, IS_CHROMA = 64 };

// The coefficients to be coded, each with its place in its block. `places` starts at 1, so each has one before it.
typedef struct {
  int16_t values[MAX_SYMBOLS + SLACK];
  uint8_t places[1 + MAX_SYMBOLS + SLACK];
  size_t count;
} Symbols;

// Runs of at most 56 bits, in the order of writing.
typedef struct {
  uint64_t bits[MAX_SYMBOLS / 2], lengths[MAX_SYMBOLS / 2];
} Words;

typedef struct {
  Vector low, high;
} Sums;

// libjpeg's accurate integer DCT with its constants multiplied out, in Q13. An even frequency weighs the sums of
// samples 0 and 7, 1 and 6, 2 and 5, and 3 and 4. An odd one weighs their differences.
static const int16_t BASIS[8][4] = {
    {8192, 8192, 8192, 8192},   {11363, 9633, 6437, 2260},  {10703, 4433, -4433, -10703}, {9633, -2259, -11362, -6436},
    {8192, -8192, -8192, 8192}, {6437, -11362, 2261, 9633}, {4433, -10704, 10704, -4433}, {2260, -6436, 9633, -11363}};

// How `dct` wants a row's 8 pixels in a 128-bit lane.
static const uint8_t PIXEL_ORDER[16] = {0, 7, 1, 6, 0, 7, 1, 6, 2, 5, 3, 4, 2, 5, 3, 4};

// 32-bit sums of 16-bit products, for the low and the high half of each lane.
INLINE Sums products(Vector x, int x_weight, Vector y, int y_weight) {
  const Vector weights = V(set1_epi32)(y_weight * 65536 + (x_weight & 0xffff));
  return (Sums){V(madd_epi16)(V(unpacklo_epi16)(x, y), weights), V(madd_epi16)(V(unpackhi_epi16)(x, y), weights)};
}

// It rounds as libjpeg does, with the last bit of the shift.
INLINE Vector descale(Sums sums, unsigned shift) {
  const Vector doubled = V(packs_epi32)(V(srai_epi32)(sums.low, shift - 1), V(srai_epi32)(sums.high, shift - 1));
  return V(mulhrs_epi16)(doubled, V(set1_epi16)(1 << 14));
}

// Four frequencies of a row. A lane of `folded` holds two sums, two differences, and then the other two of each.
INLINE Vector row_frequencies(Vector folded, int first) {
#define TWO(frequency, at) BASIS[first + frequency][at], BASIS[first + frequency][at + 1]
  const Vector own = EACH_LANE(_mm_setr_epi16(TWO(0, 0), TWO(1, 0), TWO(2, 2), TWO(3, 2)));
  const Vector other = EACH_LANE(_mm_setr_epi16(TWO(0, 2), TWO(1, 2), TWO(2, 0), TWO(3, 0)));
#undef TWO
  return V(add_epi32)(V(madd_epi16)(folded, own), V(madd_epi16)(V(shuffle_epi32)(folded, 0x4e), other));
}

// From rows of pixels to rows of coefficients. Each 128-bit lane of the eight vectors is one block. Rows are
// transformed within their lanes and columns across the vectors, so nothing is transposed.
INLINE void dct(Vector v[8]) {
  const Vector signs = EACH_LANE(_mm_setr_epi8(1, 1, 1, 1, 1, -1, 1, -1, 1, 1, 1, 1, 1, -1, 1, -1));
  EACH(i, 8) {
    const Vector folded = V(maddubs_epi16)(v[i], signs);
    v[i] = descale((Sums){row_frequencies(folded, 0), row_frequencies(folded, 4)}, 11);
  }
  Vector sum[4], gap[4];
  EACH(i, 4) {
    sum[i] = V(add_epi16)(v[i], v[7 - i]);
    gap[i] = V(sub_epi16)(v[i], v[7 - i]);
  }
  const Vector outer = V(add_epi16)(sum[0], sum[3]), inner = V(add_epi16)(sum[1], sum[2]);
  // Centring the pixels on zero changes only their total, which is 4 times their sum here.
  const Vector total = V(sub_epi16)(V(add_epi16)(outer, inner), EACH_LANE(_mm_cvtsi32_si128(4 * 64 * 128)));
  v[0] = V(mulhrs_epi16)(total, V(set1_epi16)(1 << 13));
  v[4] = V(mulhrs_epi16)(V(sub_epi16)(outer, inner), V(set1_epi16)(1 << 13));
  const Vector outer_gap = V(sub_epi16)(sum[0], sum[3]), inner_gap = V(sub_epi16)(sum[1], sum[2]);
  EACH(i, 2) v[4 * i + 2] = descale(products(outer_gap, BASIS[4 * i + 2][0], inner_gap, BASIS[4 * i + 2][1]), 15);
  EACH(i, 4) {
    const int16_t *weights = BASIS[2 * i + 1];
    const Sums a = products(gap[0], weights[0], gap[1], weights[1]);
    const Sums b = products(gap[2], weights[2], gap[3], weights[3]);
    v[2 * i + 1] = descale((Sums){V(add_epi32)(a.low, b.low), V(add_epi32)(a.high, b.high)}, 15);
  }
}

// libjpeg fills a luma block that lies outside the picture with the level of the one before it.
INLINE bool is_outside(const Scan *scan, int x, int y) { return x >= scan->plan->width || y >= scan->plan->height; }

// The places in a block that get a symbol, from those that are not zero. The two special symbols need no case of their
// own. The end of a block is coded as a zero right after the last coefficient would be, and a run of 16 zeros as a zero
// after 15 others.
INLINE uint64_t places_to_code(uint64_t not_zero) {
  uint64_t kept = not_zero | 1;
  const uint64_t to_last = ~0ull >> _lzcnt_u64(kept);
  for (;;) {
    uint64_t runs = ~kept & to_last;
    EACH(i, 4) runs &= runs << (1 << i);
    if (runs == 0) break;
    kept |= _blsi_u64(runs);
  }
  return kept | (to_last + 1);
}

// A zero goes after each 0xff. A vector after `end` must be readable.
INLINE bool put_stuffed(Scan *scan, const uint8_t *bytes, const uint8_t *end) {
  if (scan->end - scan->out < 2 * (end - bytes) + SLACK) return false;
  const long most = sizeof(Vector) - 1;
  uint8_t *out = scan->out;
  while (bytes < end) {
    Vector next;
    memcpy(&next, bytes, sizeof next);
    const long plain = (long)FIND_FF(next);
    const long limit = end - bytes < most ? end - bytes : most, count = plain < limit ? plain + 1 : limit;
    memcpy(out, &next, sizeof next);
    out[count] = 0;
    out += count + (plain < limit);
    bytes += count;
  }
  scan->out = out;
  return true;
}

// `word_count` is a multiple of 4.
INLINE bool put_words(Scan *scan, const Words *words, size_t word_count) {
  uint64_t bits = scan->bits, count = scan->bit_count;
  uint8_t bytes[4 * MAX_SYMBOLS + SLACK], *end = bytes;
  for (size_t start = 0; start < word_count; start += 4) {
    EACH(i, 4) {
      bits = bits << words->lengths[start + i] | words->bits[start + i];
      count += words->lengths[start + i];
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
