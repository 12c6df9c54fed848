"""How kernels run: the one jit decorator, SIMD values and threads."""
