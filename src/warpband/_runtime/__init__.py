"""What every block stands on: back ends, array intake, SIMD, JIT cache, threads and CUDA."""
