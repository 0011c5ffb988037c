#include "resize.h"

#include <stdlib.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

// Weights are in Q14. The sums are exact, so the vector and plain loops give the same bytes.
enum { BITS = 14, ONE = 1 << BITS, GROUP = 8 };

// Output pixel i weighs `count[i]` inputs from `first[i]`. Zeros fill its weights up to `taps`, a multiple of GROUP.
typedef struct {
  int taps, *first, *count;
  int16_t *weights;
} Filter;

static double cubic(double x) {
  if (x < 0) x = -x;
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

static int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }
static uint8_t to_byte(int sum) { return (uint8_t)clamp((sum + ONE / 2) >> BITS, 0, 255); }

static bool make_filter(Filter *filter, Span span, int inputs, int outputs) {
  const double width = span.step > 1 ? span.step : 1, inverse = 1 / width;
  filter->taps = ((int)(4 * width) + 1 + GROUP) / GROUP * GROUP;
  filter->first = malloc(2 * sizeof(int) * (size_t)outputs);
  filter->weights = calloc((size_t)outputs * (size_t)filter->taps, sizeof(int16_t));
  if (!filter->first || !filter->weights) return false;
  filter->count = filter->first + outputs;
  for (int i = 0; i < outputs; i++) {
    double centre = span.start + (i + 0.5) * span.step, total = 0, running = 0;
    if (centre > inputs) centre = inputs;
    const int first = filter->first[i] = clamp((int)(centre - 2 * width + 0.5), 0, inputs - 1);
    const int count = filter->count[i] = clamp((int)(centre + 2 * width + 0.5), first + 1, inputs) - first;
    for (int k = 0; k < count; k++) total += cubic((first + k + 0.5 - centre) * inverse);
    // Rounding the running sum makes the weights add up to exactly one.
    const double unit = ONE / total;
    for (int k = 0, given = 0; k < count; k++) {
      running += cubic((first + k + 0.5 - centre) * inverse);
      const int due = (int)(running * unit + ONE + 0.5) - ONE;
      filter->weights[(size_t)i * filter->taps + k] = (int16_t)(due - given);
      given = due;
    }
  }
  return true;
}

#ifdef __SSE2__
static __m128i load(const void *from) { return _mm_loadu_si128(from); }
static __m128i descale(__m128i sums) { return _mm_srai_epi32(_mm_add_epi32(sums, _mm_set1_epi32(ONE / 2)), BITS); }
static __m128i add_products(__m128i sums, __m128i a, __m128i b) { return _mm_add_epi32(sums, _mm_madd_epi16(a, b)); }
#endif

// Blends `count` rows into one, from column `x` up to `end`.
static void blend_rows(const uint8_t *rows, size_t stride, const int16_t *weights, int count, int16_t *out, int x,
                       int end) {
#ifdef __SSE2__
  const __m128i zero = _mm_setzero_si128();
  for (; x + 16 <= end; x += 16) {
    __m128i s0 = zero, s1 = zero, s2 = zero, s3 = zero;
    for (int k = 0; k < count; k += 2) {
      int32_t two;
      memcpy(&two, weights + k, sizeof two);
      const uint8_t *row = rows + k * stride + x;
      const __m128i pair = _mm_set1_epi32(two), a = load(row), b = load(k + 1 < count ? row + stride : row);
      const __m128i low = _mm_unpacklo_epi8(a, b), high = _mm_unpackhi_epi8(a, b);
      s0 = add_products(s0, _mm_unpacklo_epi8(low, zero), pair);
      s1 = add_products(s1, _mm_unpackhi_epi8(low, zero), pair);
      s2 = add_products(s2, _mm_unpacklo_epi8(high, zero), pair);
      s3 = add_products(s3, _mm_unpackhi_epi8(high, zero), pair);
    }
    const __m128i bytes =
        _mm_packus_epi16(_mm_packs_epi32(descale(s0), descale(s1)), _mm_packs_epi32(descale(s2), descale(s3)));
    _mm_storeu_si128((void *)(out + x), _mm_unpacklo_epi8(bytes, zero));
    _mm_storeu_si128((void *)(out + x + 8), _mm_unpackhi_epi8(bytes, zero));
  }
#endif
  for (; x < end; x++) {
    int sum = 0;
    for (int k = 0; k < count; k++) sum += rows[k * stride + x] * weights[k];
    out[x] = to_byte(sum);
  }
}

// `row` must be readable for `taps` values past its end.
static void scale_row(const int16_t *row, const Filter *filter, uint8_t *out, int width) {
  const size_t taps = (size_t)filter->taps;
  int x = 0;
#ifdef __SSE2__
  for (; x + 4 <= width; x += 4) {
    const int16_t *weights = filter->weights + x * taps;
    const int *first = filter->first + x;
    __m128i s0 = _mm_setzero_si128(), s1 = s0, s2 = s0, s3 = s0;
    for (size_t k = 0; k < taps; k += GROUP) {
      s0 = add_products(s0, load(row + first[0] + k), load(weights + k));
      s1 = add_products(s1, load(row + first[1] + k), load(weights + taps + k));
      s2 = add_products(s2, load(row + first[2] + k), load(weights + 2 * taps + k));
      s3 = add_products(s3, load(row + first[3] + k), load(weights + 3 * taps + k));
    }
    const __m128i a = _mm_add_epi32(_mm_unpacklo_epi32(s0, s1), _mm_unpackhi_epi32(s0, s1));
    const __m128i b = _mm_add_epi32(_mm_unpacklo_epi32(s2, s3), _mm_unpackhi_epi32(s2, s3));
    const __m128i sums = descale(_mm_add_epi32(_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)));
    const __m128i words = _mm_packs_epi32(sums, sums);
    const int32_t four = _mm_cvtsi128_si32(_mm_packus_epi16(words, words));
    memcpy(out + x, &four, sizeof four);
  }
#endif
  for (; x < width; x++) {
    const int16_t *in = row + filter->first[x], *weights = filter->weights + x * taps;
    int sum = 0;
    for (int k = 0; k < filter->count[x]; k++) sum += in[k] * weights[k];
    out[x] = to_byte(sum);
  }
}

bool resize_plane(Plane in, Plane out, Span across, Span down) {
  Filter columns = {0}, rows = {0};
  int16_t *row = NULL;
  if (make_filter(&columns, across, in.width, out.width) && make_filter(&rows, down, in.height, out.height)) {
    row = calloc((size_t)in.width + (size_t)columns.taps, sizeof *row);
  }
  const bool has_memory = row != NULL;
  for (int y = 0; has_memory && y < out.height; y++) {
    blend_rows(in.data + rows.first[y] * in.stride, in.stride, rows.weights + (size_t)y * rows.taps, rows.count[y], row,
               columns.first[0], columns.first[out.width - 1] + columns.count[out.width - 1]);
    scale_row(row, &columns, out.data + y * out.stride, out.width);
  }
  free(row);
  free(columns.first);
  free(columns.weights);
  free(rows.first);
  free(rows.weights);
  return has_memory;
}
