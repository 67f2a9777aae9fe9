/* A client that does what its standard input says, and answers each line with a line of JSON.
 *
 *   client NAME FILE    FILE holds occasions: a config, a uint64 count of values, and the samples.
 *
 *   submit INDEX
 *   wait MICROSECONDS
 *   stream COUNT MICROSECONDS    Sends the occasions in turn. Each must give what it gave
 *                                the first time.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "warpband_prach.h" /* After other headers, where it can ask the C library for nothing. */

typedef struct {
  warpband_prach_config config;
  uint64_t values;
  void* samples;
  int known;
  warpband_prach_result first;
} occasion;

static occasion occasions[256];
static unsigned long count;
static warpband_prach_client client;

static int submit(const occasion* one) {
  return warpband_prach_submit(&client, &one->config, one->samples, one->values);
}

static void report(int status, const warpband_prach_result* result) {
  const char* letter;
  uint32_t i;
  printf("{\"status\": %d, \"error\": \"", status);
  for (letter = status ? warpband_prach_error(&client) : ""; *letter; letter++)
    printf("\\u%04x", (unsigned char)*letter);
  printf("\"");
  if (result && !status) {
    if (result->rssi_db == result->rssi_db) printf(", \"rssi_db\": %.9g", (double)result->rssi_db);
    printf(", \"max_delay_s\": %.9g, \"detections\": [", (double)result->max_delay_s);
    for (i = 0; i < result->count; i++) {
      const warpband_prach_detection* ue = &result->detections[i];
      printf("%s[%u, %.9g, %.9g, %.9g]", i ? ", " : "", ue->preamble, (double)ue->delay_s,
             (double)ue->metric, (double)ue->power_db);
    }
    printf("]");
  }
  puts("}");
}

static int same(const warpband_prach_result* a, const warpband_prach_result* b) {
  uint32_t i;
  for (i = 0; i < a->count && i < b->count; i++)
    if (a->detections[i].preamble != b->detections[i].preamble ||
        fabsf(a->detections[i].delay_s - b->detections[i].delay_s) > 1e-9f)
      return 0;
  return a->count == b->count;
}

static void stream(unsigned long total, uint64_t patience_ns) {
  unsigned long n, right = 0, wrong = 0, twice = 0, lost = 0;
  uint64_t longest_ns = 0;
  for (n = 0; n < total; n++) {
    occasion* one = &occasions[n % count];
    warpband_prach_result result;
    uint64_t start = warpband_prach_now_ns(), took_ns;
    int status = submit(one);
    if (!status) status = warpband_prach_wait(&client, start + patience_ns, &result);
    took_ns = warpband_prach_now_ns() - start;
    if (took_ns > longest_ns) longest_ns = took_ns;
    if (status) {
      lost++;
      continue;
    }
    if (!one->known) one->first = result;
    one->known = 1;
    if (same(&one->first, &result)) right++;
    else wrong++;
    twice += warpband_prach_wait(&client, 0, &result) == WARPBAND_PRACH_OK;
  }
  printf("{\"right\": %lu, \"wrong\": %lu, \"twice\": %lu, \"lost\": %lu, \"longest_s\": %g}\n",
         right, wrong, twice, lost, 1e-9 * (double)longest_ns);
}

int main(int argc, char** argv) {
  FILE* file = argc == 3 ? fopen(argv[2], "rb") : NULL;
  char line[80];
  unsigned long a, b;
  if (!file) return 2;
  for (; count < 256; count++) {
    occasion* one = &occasions[count];
    if (!fread(&one->config, sizeof one->config, 1, file) || !fread(&one->values, 8, 1, file))
      break;
    one->samples = calloc(one->values + 1, 4);
    if (fread(one->samples, 4, one->values, file) != one->values) return 2;
  }
  fclose(file);
  report(warpband_prach_open(&client, argv[1]), NULL);
  while (!fflush(stdout) && fgets(line, sizeof line, stdin)) {
    warpband_prach_result result;
    if (sscanf(line, "submit %lu", &a) == 1) {
      report(submit(&occasions[a]), NULL);
    } else if (sscanf(line, "wait %lu", &a) == 1) {
      report(warpband_prach_wait(&client, warpband_prach_now_ns() + 1000 * a, &result), &result);
    } else if (sscanf(line, "stream %lu %lu", &a, &b) == 2) {
      stream(a, 1000 * b);
    }
  }
  warpband_prach_close(&client);
  return 0;
}
