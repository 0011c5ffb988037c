// Compares the vector and the plain colour conversion, on a processor that Node is not running on.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../native/convert.h"

enum { ROOM = 200, TRIALS = 2000 };

static Rows rows_in(uint8_t planes[4][ROOM]) { return (Rows){planes[0], planes[1], planes[2], planes[3]}; }

int main(void) {
  int differing = 0;
  for (int trial = 0; trial < TRIALS; trial++) {
    uint8_t in[4][ROOM], vector[4][ROOM] = {{0}}, plain[4][ROOM] = {{0}};
    for (int i = 0; i < 4 * ROOM; i++) in[i / ROOM][i % ROOM] = (uint8_t)rand();
    const Weights weights = trial % 3 ? weights_for(0.2126, 0.0722, trial % 2) : weights_for(0.2627, 0.0593, trial % 2);
    const int width = 1 + rand() % ROOM;
    convert_rows(&weights, rows_in(in), rows_in(vector), width, true);
    convert_rows(&weights, rows_in(in), rows_in(plain), width, false);
    differing += memcmp(vector, plain, sizeof plain) != 0;
  }
  printf("%s: %d of %d differ\n", vector_instructions(), differing, TRIALS);
  return 0;
}
