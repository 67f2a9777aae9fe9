// The regression matrix of a piece of a capture, in float64, for cuBLAS to multiply.
//
// A thread takes one sample of one antenna (blockIdx.y) through COLUMNS_AT_ONCE columns (chosen by
// blockIdx.z), so that a warp writes consecutive words and rereads its samples from the cache.
// `branches` is [branches, antennas, length] and `parts` [antennas, terms + 1, 2, rows], with the
// target as the last column.
//
// Macros: THREADS, COLUMNS_AT_ONCE, MOST_SHARED_COLUMNS, MAX_FACTORS.

// Places count from the oldest sample that the basis reaches.
struct Term {
  int branch, power, envelope_place, plain_factors, factors, places[2 * MAX_FACTORS];
};

__device__ inline double2 value_of(const Term& term, const double2* x) {
  const double2 envelope = x[term.envelope_place];
  const double squared = envelope.x * envelope.x + envelope.y * envelope.y;
  double2 value = {term.power % 2 ? sqrt(squared) : 1, 0};
  for (int k = 0; k < term.power / 2; ++k) value.x *= squared;
  for (int k = 0; k < term.factors; ++k) {
    const double re = x[term.places[k]].x;
    const double im = k < term.plain_factors ? x[term.places[k]].y : -x[term.places[k]].y;
    value = {value.x * re - value.y * im, value.x * im + value.y * re};
  }
  return value;
}

extern "C" __global__ void columns(const double2* __restrict__ branches, int length,
                                   const double2* __restrict__ target, int rows,
                                   const Term* __restrict__ terms, int count,
                                   double* __restrict__ parts) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x, first = blockIdx.z * COLUMNS_AT_ONCE;
  const size_t antenna = blockIdx.y;
  if (row >= rows) return;
  for (int column = first; column < min(first + COLUMNS_AT_ONCE, count + 1); ++column) {
    double2 value;
    if (column == count) {
      value = target[antenna * rows + row];
    } else {
      const Term& term = terms[column];
      value = value_of(term, branches + (term.branch * gridDim.y + antenna) * length + row);
    }
    double* real = parts + (antenna * (count + 1) + column) * 2 * rows + row;
    real[0] = value.x, real[rows] = value.y;
  }
}

// A^H A of a matrix with few columns, which never leaves shared memory. `sums` is
// [gridDim.x, antennas, terms + 1, terms + 1]. Only the rows that `sound` marks count, if it is set.
//
// With `half` the number of columns halved, a thread sums the products of columns i and i + half
// with j and j + half, for i <= j. Where threads outnumber such tiles, they share the rows.
extern "C" __global__ void __launch_bounds__(THREADS)
gram(const double2* __restrict__ branches, int length, const double2* __restrict__ target,
     const bool* __restrict__ sound, int rows, const Term* __restrict__ terms, int count,
     double2* __restrict__ sums) {
  constexpr int ROWS = 64, PITCH = MOST_SHARED_COLUMNS + 1;
  static_assert(4 * THREADS <= ROWS * PITCH);
  __shared__ double2 matrix[ROWS * PITCH];
  const size_t antenna = blockIdx.y;
  const int half = count / 2 + 1, tiles = half * (half + 1) / 2, teams = THREADS / tiles;
  const int thread = threadIdx.x, team = thread / tiles;
  int i = thread % tiles, j = 0;
  while (i > j) i -= ++j;

  double2 own[4] = {};
  for (int first = blockIdx.x * ROWS; first < rows; first += gridDim.x * ROWS) {
    const int row = first + thread % ROWS;
    const bool counts = row < rows && (!sound || sound[antenna * rows + row]);
    for (int column = thread / ROWS; column < 2 * half; column += THREADS / ROWS) {
      double2 value = {};
      if (counts && column == count) value = target[antenna * rows + row];
      if (counts && column < count) {
        const Term& term = terms[column];
        value = value_of(term, branches + (term.branch * gridDim.y + antenna) * length + row);
      }
      matrix[thread % ROWS * PITCH + column] = value;
    }
    __syncthreads();
    for (int n = team < teams ? team : ROWS; n < ROWS; n += teams) {
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const double2 a = matrix[n * PITCH + i + k / 2 * half];
        const double2 b = matrix[n * PITCH + j + k % 2 * half];
        own[k].x = fma(a.x, b.x, fma(a.y, b.y, own[k].x));
        own[k].y = fma(a.x, b.y, fma(-a.y, b.x, own[k].y));
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int k = 0; k < 4; ++k) matrix[k * THREADS + thread] = own[k];
  __syncthreads();
  if (team) return;
  sums += (blockIdx.x * gridDim.y + antenna) * (count + 1) * (count + 1);
  for (int k = 0; k < 4; ++k) {
    double2 sum = {};
    for (int other = 0; other < teams; ++other) {
      const double2 part = matrix[k * THREADS + other * tiles + thread];
      sum.x += part.x, sum.y += part.y;
    }
    const int left = i + k / 2 * half, right = j + k % 2 * half;
    if (left > count || right > count) continue;
    sums[left * (count + 1) + right] = {sum.x, left == right ? 0 : sum.y};
    if (left != right) sums[right * (count + 1) + left] = {sum.x, -sum.y};
  }
}

// The weighted sum of the columns, without the target. `weights` is [antennas, count].
extern "C" __global__ void evaluate(const double2* __restrict__ branches, int length,
                                    const double2* __restrict__ weights, int rows,
                                    const Term* __restrict__ terms, int count,
                                    double2* __restrict__ output) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  const size_t antenna = blockIdx.y;
  if (row >= rows) return;
  double2 sum = {};
  for (int column = 0; column < count; ++column) {
    const Term& term = terms[column];
    const double2 value = value_of(term, branches + (term.branch * gridDim.y + antenna) * length + row);
    const double2 weight = weights[antenna * count + column];
    sum.x += weight.x * value.x - weight.y * value.y;
    sum.y += weight.x * value.y + weight.y * value.x;
  }
  output[antenna * rows + row] = sum;
}
