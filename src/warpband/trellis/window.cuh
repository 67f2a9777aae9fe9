// What every decoding kernel starts from: its arguments, its jobs and their soft values.
//
// A job is one window of one frame (_windows.py). A team of LANES neighbouring threads works on it,
// and the TEAMS jobs of a warp form a group. The last group repeats the last job to fill up, so all
// threads of a warp take the same branches.
#include "common.cuh"

constexpr int TEAMS = 32 / LANES;
constexpr int UNKNOWN = -1;
#define INFINITE __int_as_float(0x7f800000)

struct Window {
  int begin, first, last, out, start, end;
};

// values: [frames, steps, PER_STEP]; results: [frames, result_size]; windows: [window_count].
#define CALL(Result)                                                                          \
  const VALUE *__restrict__ values, const Window *__restrict__ windows, Result *results,      \
      int *strays, long long jobs, int window_count, int steps, int result_size, int span
#define JOB(group) \
  find_job(windows, (group) * TEAMS + threadIdx.x % 32 / LANES, jobs, window_count, steps, result_size)

struct __align__(16) Job {
  long long in, out;  // Where the window's step 0 lies in the values and in the results.
  int first, last, start, end;
};

__device__ inline Job find_job(const Window* windows, long long job, long long jobs,
                               int window_count, int steps, int result_size) {
  job = job < jobs ? job : jobs - 1;
  const long long frame = job / window_count;
  const Window w = windows[job - frame * window_count];
  return {(frame * steps + w.begin) * PER_STEP, frame * result_size + (w.out - w.first) * INPUT_BITS,
          w.first, w.last, w.start, w.end};
}

// A value as a finite float. `stray` is raised if it is outside the range of _soft.py.
template <typename T>
__device__ inline float soft(T value, bool& stray) {
  if constexpr (sizeof(T) < 4) {
    return value;
  } else {
    const T size = fabs(value);
    // By its bits, since comparisons take a subnormal float for zero.
    const bool nonzero = sizeof(T) == 4 ? __float_as_uint(value) << 1 != 0 : value != 0;
    stray |= ((size < SMALLEST) & nonzero) | (!(size <= LARGEST) & (size != INFINITE));
    return fminf(fmaxf(value, -CERTAIN), CERTAIN);
  }
}

__device__ inline float team_min(float value) {
#pragma unroll
  for (int step = LANES / 2; step > 0; step /= 2)
    value = fminf(value, __shfl_xor_sync(WHOLE_WARP, value, step));
  return value;
}

// The lowest-numbered state of least cost, where a thread holds the states i * LANES + lane.
template <int HELD>
__device__ inline int best_state(const float (&cost)[HELD], float& least) {
  int best = 0;
  float own = cost[0];
#pragma unroll
  for (int i = 1; i < HELD; ++i)
    if (cost[i] < own) own = cost[i], best = i;
  least = team_min(own);
  return -warp_max<LANES>(own == least ? -(best * LANES + int(threadIdx.x % LANES)) : -STATES);
}
