#include "jpeg_coder.h"

#include <stdlib.h>
#include <string.h>

#ifdef HAS_CODERS
#include <cpuid.h>

static StripCoder *chosen;

// Runs once, on loading, since another thread may change the environment while frames are coded.
__attribute__((constructor)) static void choose_coder(void) {
  __builtin_cpu_init();
  unsigned a, b, c, d;
  const bool has_lzcnt = __get_cpuid(0x80000001, &a, &b, &c, &d) && (c & bit_LZCNT);
  if (!has_lzcnt || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
      !__builtin_cpu_supports("bmi2")) {
    return;
  }
  const char *wish = getenv("SHARDMILL_AVX512");
  const bool has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
                          __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2");
  chosen = has_avx512 && !(wish && strcmp(wish, "0") == 0) ? avx512_strip : avx2_strip;
}

StripCoder *strip_coder(void) { return chosen; }
const char *coder_name(void) { return chosen == avx512_strip ? "avx512" : chosen ? "avx2" : "libjpeg"; }
#else
StripCoder *strip_coder(void) { return NULL; }
const char *coder_name(void) { return "libjpeg"; }
#endif

// Rounded division by 8 times the quantiser, as one multiplication and a shift that are exact for 16 bits.
static void prepare_divisors(Tables *tables, const JQUANT_TBL *quantisers) {
  for (int i = 0; i < 64; i++) {
    const uint32_t divisor = 8u * quantisers->quantval[ZIGZAG[i]];
    const int shift = 31 - __builtin_clz(divisor - 1);
    const uint32_t whole = (1u << (16 + shift)) / divisor, rest = (1u << (16 + shift)) % divisor;
    tables->rounding[i] = (uint16_t)(divisor / 2 + (rest > 0 && rest <= divisor / 2));
    tables->reciprocal[i] = (uint16_t)(whole + (rest > divisor / 2));
    tables->shift[i] = (uint16_t)shift;
    tables->scale[i] = (uint16_t)(1u << (16 - shift));
  }
}

static void prepare_codes(Plan *plan, int number, const JHUFF_TBL *table, bool is_dc) {
  for (unsigned length = 1, code = 0, next = 0; length <= 16; length++, code <<= 1) {
    for (int i = 0; i < table->bits[length]; i++, code++) {
      const int symbol = table->huffval[next++], at = is_dc ? DC_SYMBOLS + symbol : 16 * (symbol & 15) + (symbol >> 4);
      plan->tables[number].code[at] = (uint8_t)code;
      plan->tables[number].length[at] = (uint8_t)length;
      const unsigned size = symbol & 15;
      plan->entries[512 * number + at] = code << size << 5 | (length + size);
      plan->entries[512 * number + 256 + at] = (((code + 1) << size) - 1) << 5 | (length + size);
    }
  }
}

static void put_segment(Plan *plan, uint8_t marker, const uint8_t *content, size_t length) {
  uint8_t *out = plan->header + plan->header_length;
  memcpy(out, (uint8_t[]){0xff, marker, 0, (uint8_t)(length + 2)}, 4);
  memcpy(out + 4, content, length);
  plan->header_length += 4 + length;
}

static void put_codes(Plan *plan, const JHUFF_TBL *table, uint8_t number) {
  uint8_t content[17 + 256] = {number};
  size_t count = 0;
  for (int length = 1; length <= 16; length++) count += content[length] = table->bits[length];
  memcpy(content + 17, table->huffval, count);
  put_segment(plan, 0xc4, content, 17 + count);
}

void make_plan(Plan *plan, j_compress_ptr jpeg) {
  const int width = (int)jpeg->image_width, height = (int)jpeg->image_height;
  *plan = (Plan){.width = width, .height = height, .header = {0xff, 0xd8}, .header_length = 2};
  put_segment(plan, 0xe0, (uint8_t[]){'J', 'F', 'I', 'F', 0, 1, 1, 0, 0, 1, 0, 1, 0, 0}, 14);
  for (uint8_t number = 0; number < 2; number++) {
    uint8_t content[65] = {number};
    for (int i = 0; i < 64; i++) content[1 + i] = (uint8_t)jpeg->quant_tbl_ptrs[number]->quantval[ZIGZAG[i]];
    put_segment(plan, 0xdb, content, sizeof content);
    prepare_divisors(&plan->tables[number], jpeg->quant_tbl_ptrs[number]);
  }
  const uint8_t frame[] = {8, height >> 8, height, width >> 8, width, 3, 1, 0x22, 0, 2, 0x11, 1, 3, 0x11, 1};
  put_segment(plan, 0xc0, frame, sizeof frame);
  for (uint8_t number = 0; number < 2; number++) {
    put_codes(plan, jpeg->dc_huff_tbl_ptrs[number], number);
    put_codes(plan, jpeg->ac_huff_tbl_ptrs[number], 0x10 | number);
    prepare_codes(plan, number, jpeg->dc_huff_tbl_ptrs[number], true);
    prepare_codes(plan, number, jpeg->ac_huff_tbl_ptrs[number], false);
  }
  put_segment(plan, 0xda, (uint8_t[]){3, 1, 0, 2, 0x11, 3, 0x11, 0, 63, 0}, 10);
}

bool scan_start(Scan *scan, const Plan *plan, uint8_t *out, size_t room) {
  if (room < plan->header_length) return false;
  memcpy(out, plan->header, plan->header_length);
  *scan = (Scan){.plan = plan, .out = out + plan->header_length, .end = out + room};
  return true;
}

bool scan_finish(Scan *scan) {
  if (scan->end - scan->out < 4) return false;
  if (scan->bit_count > 0) {
    const uint8_t last = (uint8_t)(scan->bits << (8 - scan->bit_count) | 0xffu >> scan->bit_count);
    *scan->out++ = last;
    if (last == 0xff) *scan->out++ = 0;
  }
  memcpy(scan->out, (uint8_t[]){0xff, 0xd9}, 2);
  scan->out += 2;
  return true;
}
