// A starting point for your own kernel: the plainest one with the right signature.
// It reads neither WIDTH nor STREAM, so it gets one work-item for each pair of each head.

#if HALF
#define LOAD(i) vload_half(i, x)
#define STORE(i, value) vstore_half(value, i, y)
#else
#define LOAD(i) x[i]
#define STORE(i, value) y[i] = (value)
#endif

#define OFFSET(steps) (steps.s0 * outer + steps.s1 * middle + steps.s2 * inner + steps.s3)

kernel void rope(global const DATA *x, global DATA *y, global const float *cosines, global const float *sines,
                 global const int *rows, long4 x_steps, long4 y_steps, long4 row_steps, uint middles) {
    const long pair = get_global_id(0), inner = get_global_id(1);
    const long outer = get_global_id(2) / middles, middle = get_global_id(2) % middles;
    const long row = rows[OFFSET(row_steps)];
    x += OFFSET(x_steps);
    y += OFFSET(y_steps);
    cosines += row * ROTARY;
    sines += row * ROTARY;

    const long a = ADJACENT ? 2 * pair : pair, b = a + (ADJACENT ? 1 : ROTARY / 2);
    const float xa = LOAD(START + a), xb = LOAD(START + b);
    STORE(START + a, cosines[a] * xa - sines[PACKED ? b : a] * xb);
    STORE(START + b, cosines[PACKED ? a : b] * xb + sines[b] * xa);

    for (long i = pair; i < HEAD - ROTARY; i += ROTARY / 2) {
        const long at = i < START ? i : i + ROTARY;
        STORE(at, LOAD(at));
    }
}
