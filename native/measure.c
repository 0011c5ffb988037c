#include "measure.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// The loops are written for the compiler to vectorize. On x86 each function is compiled twice, once for AVX2.
#define INLINE static inline __attribute__((always_inline))
#if defined(__x86_64__)
#define DISPATCH(type, name, parameters, arguments)                                               \
  __attribute__((target("avx2"))) static type name##_avx2 parameters { return name##_in arguments; } \
  type name parameters { return __builtin_cpu_supports("avx2") ? name##_avx2 arguments : name##_in arguments; }
#else
#define DISPATCH(type, name, parameters, arguments) \
  type name parameters { return name##_in arguments; }
#endif

INLINE const uint8_t *row_of(Plane plane, int y) { return plane.data + (size_t)y * plane.stride; }

// How much of output row `row` lies above input row `y`, in 256ths.
INLINE int share_above(int64_t y, int64_t row, int64_t in, int64_t out) {
  const int64_t part = y * out - row * in;
  return part <= 0 ? 0 : part >= in ? 256 : (int)(part * 256 / in);
}

INLINE bool average_areas_in(Plane in, Plane out) {
  uint16_t *restrict sums = malloc(sizeof *sums * ((size_t)in.width + 1));
  uint32_t *restrict totals = malloc(sizeof *totals * ((size_t)in.width + 1));
  uint32_t *restrict borders = malloc(sizeof *borders * ((size_t)out.width + 1));
  const bool ok = sums && totals && borders;
  for (int x = 0; ok && x <= out.width; x++) borders[x] = (uint32_t)((int64_t)x * in.width * 256 / out.width);
  for (int row = 0; ok && row < out.height; row++) {
    memset(sums, 0, sizeof *sums * ((size_t)in.width + 1));
    for (int y = (int)((int64_t)row * in.height / out.height), above = 0; above < 256; y++) {
      const int below = share_above(y + 1, row, in.height, out.height);
      const uint16_t weight = (uint16_t)(below - above);
      const uint8_t *restrict pixels = row_of(in, y);
      for (int x = 0; x < in.width; x++) sums[x] += (uint16_t)(weight * pixels[x]);
      above = below;
    }
    uint32_t total = 0;
    for (int x = 0; x <= in.width; x++) {
      totals[x] = total;
      total += sums[x];
    }
    int64_t before = 0;
    for (int x = 0; x < out.width; x++) {
      const uint32_t border = borders[x + 1];
      const int64_t after = (int64_t)totals[border >> 8] * 256 + sums[border >> 8] * (border & 255);
      const int64_t span = border - borders[x];
      out.data[(size_t)row * out.stride + x] = span ? (uint8_t)((double)(after - before + span * 128) / (double)(span * 256)) : 0;
      before = after;
    }
  }
  free(sums);
  free(totals);
  free(borders);
  return ok;
}

INLINE void count_lit_in(Plane in, int threshold, uint16_t *restrict rows, uint16_t *restrict columns) {
  const uint8_t darkest = (uint8_t)threshold;
  memset(columns, 0, sizeof *columns * (size_t)in.width);
  for (int y = 0; y < in.height; y++) {
    const uint8_t *restrict pixels = row_of(in, y);
    uint16_t count = 0;
    for (int x = 0; x < in.width; x++) {
      const uint16_t is_lit = pixels[x] > darkest;
      columns[x] += is_lit;
      count += is_lit;
    }
    rows[y] = count;
  }
}

INLINE void measure_detail_in(Plane in, Plane out) {
  const int width = in.width / out.width, height = in.height / out.height;
  for (int row = 0; row < out.height; row++) {
    for (int column = 0; column < out.width; column++) {
      int64_t squares = 0;
      for (int y = row * height + 1; y < (row + 1) * height - 1; y++) {
        const uint8_t *up = row_of(in, y - 1), *at = row_of(in, y), *down = row_of(in, y + 1);
        int32_t sum = 0;
        for (int x = column * width + 1; x < (column + 1) * width - 1; x++) {
          const int16_t laplacian = (int16_t)(4 * at[x] - at[x - 1] - at[x + 1] - up[x] - down[x]);
          sum += laplacian * laplacian;
        }
        squares += sum;
      }
      const double detail = sqrt((double)squares / ((width - 2) * (height - 2))) + 0.5;
      out.data[(size_t)row * out.stride + column] = detail > 255 ? 255 : (uint8_t)detail;
    }
  }
}

INLINE double mean_difference_in(Plane a, Plane b) {
  int32_t sum = 0;
  for (int y = 0; y < a.height; y++) {
    const uint8_t *first = row_of(a, y), *second = row_of(b, y);
    for (int x = 0; x < a.width; x++) sum += abs(first[x] - second[x]);
  }
  return (double)sum / (a.width * a.height);
}

INLINE double measure_texture_in(Plane in) {
  int32_t columns[MAX_SMALL_SIDE];
  int64_t squares = 0, in_rows = 0, in_columns = 0;
  memset(columns, 0, sizeof *columns * (size_t)in.width);
  for (int y = 1; y < in.height; y++) {
    const uint8_t *up = row_of(in, y - 1), *at = row_of(in, y);
    int32_t row = 0, own = 0;
    for (int x = 1; x < in.width; x++) {
      const int across = at[x] - at[x - 1], down = at[x] - up[x];
      columns[x] += across;
      row += down;
      own += across * across + down * down;
    }
    squares += own;
    in_rows += (int64_t)row * row;
  }
  for (int x = 1; x < in.width; x++) in_columns += (int64_t)columns[x] * columns[x];
  return (squares - (double)in_rows / (in.width - 1) - (double)in_columns / (in.height - 1)) / (in.width * in.height);
}

INLINE double share_between_in(Plane from, Plane at, Plane to, int low, int high) {
  const int16_t is_open = high > MAX_PERCENT;
  int32_t all = 1, between = 0;
  for (int y = 0; y < at.height; y++) {
    const uint8_t *start = row_of(from, y), *now = row_of(at, y), *end = row_of(to, y);
    for (int x = 0; x < at.width; x++) {
      const int16_t change = (int16_t)(end[x] - start[x]), moved = (int16_t)(now[x] - start[x]);
      const int16_t whole = change < 0 ? (int16_t)-change : change, way = (int16_t)(100 * (change < 0 ? -moved : moved));
      const int16_t is_between = (way > (int16_t)(low * whole)) & (is_open | (way < (int16_t)(high * whole)));
      all += whole;
      between += (int16_t)(whole * is_between);
    }
  }
  return (double)between / all;
}

// The sums of a block stay below 2^24, so floats hold them exactly, whatever the order of adding.
typedef float Lanes __attribute__((vector_size(32), aligned(4)));
typedef int32_t Mask __attribute__((vector_size(32)));
typedef int64_t Pairs __attribute__((vector_size(32)));
enum { LANES = 8, AREA = BLOCK * BLOCK, NOISE = 4 * AREA * AREA };

INLINE bool match_blocks_in(Plane from, Plane in, int range, float *matches) {
  const int stride = in.width + LANES, size = stride * in.height;
  float *pixels = calloc(3 * (size_t)size, sizeof *pixels);
  if (!pixels) return false;
  // By a block's corner: its sum, and AREA squared times its variance.
  float *sums = pixels + size, *spreads = sums + size;
  for (int y = 0; y < in.height; y++)
    for (int x = 0; x < in.width; x++) pixels[y * stride + x] = row_of(in, y)[x];
  for (int y = 0; y + BLOCK <= in.height; y++) {
    int32_t down[MAX_SMALL_SIDE], squares[MAX_SMALL_SIDE];
    for (int x = 0; x < in.width; x++) down[x] = squares[x] = 0;
    for (int j = 0; j < BLOCK; j++) {
      const uint8_t *row = row_of(in, y + j);
      for (int x = 0; x < in.width; x++) down[x] += row[x], squares[x] += row[x] * row[x];
    }
    for (int x = 0; x + BLOCK <= in.width; x++) {
      int32_t sum = 0, square = 0;
      for (int i = 0; i < BLOCK; i++) sum += down[x + i], square += squares[x + i];
      sums[y * stride + x] = (float)sum;
      spreads[y * stride + x] = (float)(AREA * square - sum * sum + NOISE);
    }
  }
  for (int top = from.height % BLOCK / 2; top + BLOCK <= from.height; top += BLOCK) {
    for (int left = from.width % BLOCK / 2; left + BLOCK <= from.width; left += BLOCK, matches += 4) {
      float block[AREA];
      int32_t sum = 0, square = 0;
      for (int i = 0; i < AREA; i++) {
        const int value = row_of(from, top + i / BLOCK)[left + i % BLOCK];
        block[i] = (float)value;
        sum += value;
        square += value * value;
      }
      const int first = left < range ? 0 : left - range;
      const int last = left + range + BLOCK > in.width ? in.width - BLOCK : left + range;
      double best = 0;
      matches[0] = matches[1] = 0;
      for (int y = top < range ? 0 : top - range; y <= top + range && y + BLOCK <= in.height; y++) {
        for (int x = first; x <= last; x += LANES) {
          Lanes products[4] = {{0}};
          for (int j = 0; j < BLOCK; j++)
#pragma GCC unroll 8
            for (int i = 0; i < BLOCK; i++)
              products[i % 4] += block[j * BLOCK + i] * *(const Lanes *)(pixels + (y + j) * stride + x + i);
          const Lanes product = products[0] + products[1] + products[2] + products[3];
          // Nearly all places fit worse than the best so far, which floats can tell. The margin covers their rounding.
          const Lanes rough = AREA * product - (float)sum * *(const Lanes *)(sums + y * stride + x) + 64;
          const Mask may_win = (rough > 0) & (rough * rough > (float)(best / 513) * *(const Lanes *)(spreads + y * stride + x));
          if (!(((Pairs)may_win)[0] | ((Pairs)may_win)[1] | ((Pairs)may_win)[2] | ((Pairs)may_win)[3])) continue;
          for (int lane = 0; lane < LANES && x + lane <= last; lane++) {
            const int at = y * stride + x + lane, dx = x + lane - left, dy = y - top;
            const double shared = AREA * (int32_t)product[lane] - sum * (int32_t)sums[at];
            // Of places that fit about equally, the nearest wins.
            const double score = (shared > 0 ? shared * shared : 0) * (512 - abs(dx) - abs(dy));
            if (score <= best * spreads[at]) continue;
            best = score / spreads[at];
            matches[0] = (float)dx;
            matches[1] = (float)dy;
          }
        }
      }
      const int32_t spread = AREA * square - sum * sum;
      const double nearness = 512 - fabsf(matches[0]) - fabsf(matches[1]);
      matches[2] = (float)sqrt(best / nearness / (spread + NOISE));
      matches[3] = (float)(sqrt(spread) / AREA);
    }
  }
  free(pixels);
  return true;
}

DISPATCH(bool, average_areas, (Plane in, Plane out), (in, out))
DISPATCH(bool, match_blocks, (Plane from, Plane in, int range, float *matches), (from, in, range, matches))
DISPATCH(double, mean_difference, (Plane a, Plane b), (a, b))
DISPATCH(double, measure_texture, (Plane in), (in))
DISPATCH(double, share_between, (Plane from, Plane at, Plane to, int low, int high), (from, at, to, low, high))
DISPATCH(void, count_lit, (Plane in, int threshold, uint16_t *rows, uint16_t *columns), (in, threshold, rows, columns))
DISPATCH(void, measure_detail, (Plane in, Plane out), (in, out))
