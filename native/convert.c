#include "convert.h"

// Samples are scaled by 64 and multiplied by a Q14 weight with a rounding 15-bit shift, which leaves Q5. AVX2 and
// NEON each have that multiplication as one instruction, so all three versions agree bit for bit.
enum { HALF = 16, CENTRE = 128 * 32 + HALF };

static int16_t q14(double value) { return (int16_t)(value * 16384 + (value < 0 ? -0.5 : 0.5)); }

Weights weights_for(double kr, double kb, bool full_range) {
  const double luma_gain = full_range ? 1 : 255.0 / 219, chroma_gain = full_range ? 1 : 255.0 / 224;
  const double kg = 1 - kr - kb;
  // How far R, G and B move from luma for one step of Cb or Cr.
  const double r_cr = 2 * (1 - kr) * chroma_gain, b_cb = 2 * (1 - kb) * chroma_gain;
  const double g_cr = -r_cr * kr / kg, g_cb = -b_cb * kb / kg;
  const double y_cb = 0.587 * g_cb + 0.114 * b_cb, y_cr = 0.299 * r_cr + 0.587 * g_cr;
  return (Weights){
      .black = full_range ? 0 : 16,
      .y_y = q14(luma_gain),
      .y_cb = q14(y_cb),
      .y_cr = q14(y_cr),
      .cb_cb = q14((b_cb - y_cb) / 1.772),
      .cb_cr = q14(-y_cr / 1.772),
      .cr_cb = q14(-y_cb / 1.402),
      .cr_cr = q14((r_cr - y_cr) / 1.402),
  };
}

static inline int weigh(int sample, int weight) { return (sample * 64 * weight + 16384) >> 15; }

static inline uint8_t to_byte(int q5) {
  const int value = q5 >> 5;
  return (uint8_t)(value < 0 ? 0 : value > 255 ? 255 : value);
}

static void convert_plain(const Weights *w, Rows in, Rows out, int from, int width) {
  for (int x = from; x < width; x += 2) {
    const int cb = in.cb[x / 2] - 128, cr = in.cr[x / 2] - 128;
    const int shift = weigh(cb, w->y_cb) + weigh(cr, w->y_cr) + HALF;
    out.cb[x / 2] = to_byte(weigh(cb, w->cb_cb) + weigh(cr, w->cb_cr) + CENTRE);
    out.cr[x / 2] = to_byte(weigh(cb, w->cr_cb) + weigh(cr, w->cr_cr) + CENTRE);
    for (int i = x; i < x + 2 && i < width; i++) {
      out.y0[i] = to_byte(weigh(in.y0[i] - w->black, w->y_y) + shift);
      out.y1[i] = to_byte(weigh(in.y1[i] - w->black, w->y_y) + shift);
    }
  }
}

#if defined(__x86_64__)
#include <immintrin.h>
#define AVX2 __attribute__((target("avx2")))

static bool has_vectors(void) { return __builtin_cpu_supports("avx2"); }
const char *vector_instructions(void) { return has_vectors() ? "avx2" : "none"; }

AVX2 static inline __m256i centred(__m256i samples, int16_t zero) {
  return _mm256_slli_epi16(_mm256_sub_epi16(samples, _mm256_set1_epi16(zero)), 6);
}

AVX2 static inline __m256i mix(__m256i cb, int16_t cb_weight, __m256i cr, int16_t cr_weight, int16_t base) {
  const __m256i sum = _mm256_add_epi16(_mm256_mulhrs_epi16(cb, _mm256_set1_epi16(cb_weight)),
                                       _mm256_mulhrs_epi16(cr, _mm256_set1_epi16(cr_weight)));
  return _mm256_add_epi16(sum, _mm256_set1_epi16(base));
}

AVX2 static inline void store_chroma(uint8_t *out, __m256i q5) {
  const __m256i value = _mm256_srai_epi16(q5, 5);
  _mm_storeu_si128((__m128i *)out,
                   _mm_packus_epi16(_mm256_castsi256_si128(value), _mm256_extracti128_si256(value, 1)));
}

// Unpacking and packing both work within 128-bit lanes, so luma and the doubled chroma line up without a permute.
AVX2 static inline void luma(const Weights *w, const uint8_t *in, uint8_t *out, __m256i shift) {
  const __m256i y = _mm256_loadu_si256((const __m256i *)in), zero = _mm256_setzero_si256();
  const __m256i gain = _mm256_set1_epi16(w->y_y);
  const __m256i low = _mm256_add_epi16(_mm256_mulhrs_epi16(centred(_mm256_unpacklo_epi8(y, zero), w->black), gain),
                                       _mm256_unpacklo_epi16(shift, shift));
  const __m256i high = _mm256_add_epi16(_mm256_mulhrs_epi16(centred(_mm256_unpackhi_epi8(y, zero), w->black), gain),
                                        _mm256_unpackhi_epi16(shift, shift));
  _mm256_storeu_si256((__m256i *)out, _mm256_packus_epi16(_mm256_srai_epi16(low, 5), _mm256_srai_epi16(high, 5)));
}

AVX2 static int convert_vectors(const Weights *weights, Rows in, Rows out, int width) {
  const Weights w = *weights; // a local copy cannot alias the output, so it stays in registers
  const int last = (width & ~1) - 32;
  if (last < 0) return 0;
  for (int next = 0; next < last + 32; next += 32) {
    const int x = next < last ? next : last; // the last step overlaps the one before
    const __m256i cb = centred(_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)(in.cb + x / 2))), 128);
    const __m256i cr = centred(_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)(in.cr + x / 2))), 128);
    store_chroma(out.cb + x / 2, mix(cb, w.cb_cb, cr, w.cb_cr, CENTRE));
    store_chroma(out.cr + x / 2, mix(cb, w.cr_cb, cr, w.cr_cr, CENTRE));
    const __m256i shift = mix(cb, w.y_cb, cr, w.y_cr, HALF);
    luma(&w, in.y0 + x, out.y0 + x, shift);
    luma(&w, in.y1 + x, out.y1 + x, shift);
  }
  return last + 32;
}

#elif defined(__aarch64__)
#include <arm_neon.h>

static bool has_vectors(void) { return true; }
const char *vector_instructions(void) { return "neon"; }

static inline int16x8_t centred(uint8x8_t samples, int16_t zero) {
  return vshlq_n_s16(vsubq_s16(vreinterpretq_s16_u16(vmovl_u8(samples)), vdupq_n_s16(zero)), 6);
}

static inline int16x8_t mix(int16x8_t cb, int16_t cb_weight, int16x8_t cr, int16_t cr_weight, int16_t base) {
  return vaddq_s16(vaddq_s16(vqrdmulhq_n_s16(cb, cb_weight), vqrdmulhq_n_s16(cr, cr_weight)), vdupq_n_s16(base));
}

static inline void luma(const Weights *w, const uint8_t *in, uint8_t *out, int16x8_t shift) {
  const uint8x16_t y = vld1q_u8(in);
  const int16x8_t low = vaddq_s16(vqrdmulhq_n_s16(centred(vget_low_u8(y), w->black), w->y_y), vzip1q_s16(shift, shift));
  const int16x8_t high =
      vaddq_s16(vqrdmulhq_n_s16(centred(vget_high_u8(y), w->black), w->y_y), vzip2q_s16(shift, shift));
  vst1q_u8(out, vcombine_u8(vqshrun_n_s16(low, 5), vqshrun_n_s16(high, 5)));
}

static int convert_vectors(const Weights *weights, Rows in, Rows out, int width) {
  const Weights w = *weights;
  int x = 0;
  for (; x + 16 <= width; x += 16) {
    const int16x8_t cb = centred(vld1_u8(in.cb + x / 2), 128), cr = centred(vld1_u8(in.cr + x / 2), 128);
    vst1_u8(out.cb + x / 2, vqshrun_n_s16(mix(cb, w.cb_cb, cr, w.cb_cr, CENTRE), 5));
    vst1_u8(out.cr + x / 2, vqshrun_n_s16(mix(cb, w.cr_cb, cr, w.cr_cr, CENTRE), 5));
    const int16x8_t shift = mix(cb, w.y_cb, cr, w.y_cr, HALF);
    luma(&w, in.y0 + x, out.y0 + x, shift);
    luma(&w, in.y1 + x, out.y1 + x, shift);
  }
  return x;
}

#else
static bool has_vectors(void) { return false; }
const char *vector_instructions(void) { return "none"; }

static int convert_vectors(const Weights *weights, Rows in, Rows out, int width) {
  convert_plain(weights, in, out, 0, width);
  return width;
}
#endif

void convert_rows(const Weights *weights, Rows in, Rows out, int width, bool use_vectors) {
  const int done = use_vectors && has_vectors() ? convert_vectors(weights, in, out, width) : 0;
  convert_plain(weights, in, out, done, width);
}
