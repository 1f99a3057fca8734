// Rotary position embedding. One work-item rotates WIDTH pairs of one head; WIDTH 1 is the scalar baseline.
//
// Set at build time:
//   WIDTH     1, 2, 4, 8 or 16. It divides ROTARY / 2, START and HEAD.
//   STREAM    1 to write y past the cache, which saves reading it first. y is then aligned to a vector.
//   HALF      1 if x and y hold halves, 0 for floats. Arithmetic is in float, so cl_khr_fp16 is not needed.
//   DATA      half or float, to match
//   ADJACENT  1 pairs dimensions 2i and 2i + 1; 0 pairs i and i + ROTARY / 2
//   PACKED    1 if a table row is (cos, sin) for each pair, as in ChatGLM; both tables are then the same
//   HEAD      the dimensions of a head, of which ROTARY, from START on, are rotated

#ifdef __clang__
// It warns of how wide vectors are passed to functions, all of which are inlined.
#pragma clang diagnostic ignored "-Wpsabi"
#endif

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define INLINE static inline __attribute__((always_inline))

#if WIDTH == 1
#define SIZED(name) name
#else
#define SIZED(name) JOIN(name, WIDTH)
#endif
typedef SIZED(float) vector;

// PoCL compiles vload and vstore to calls, which cost more than the rotation. A packed struct is the same
// unaligned access, and F16C the same conversion, without the call.
typedef struct __attribute__((packed, aligned(4))) { vector v; } unaligned_floats;
#define load_floats(p) (((global const unaligned_floats *)(p))->v)

#if STREAM && defined(__clang__)
#define put(type, wrapper, value, p) __builtin_nontemporal_store(value, (global type *)(p))
#else
#define put(type, wrapper, value, p) (((global wrapper *)(p))->v = (value))
#endif

#if !HALF
#define load load_floats
#define store(value, p) put(vector, unaligned_floats, value, p)
#elif defined(__F16C__) && WIDTH >= 8
typedef struct __attribute__((packed, aligned(2))) { short8 v; } unaligned_halves;
#define load8(p) as_float8(__builtin_ia32_vcvtph2ps256(((global const unaligned_halves *)(p))->v))
#define store8(value, p) put(short8, unaligned_halves, as_short8(__builtin_ia32_vcvtps2ph256(value, 0)), p)
#if WIDTH == 8
#define load load8
#define store store8
#else
#define load(p) ((float16)(load8(p), load8((p) + 8)))
#define store(value, p) (store8((value).lo, p), store8((value).hi, (p) + 8))
#endif
#else
#define load(p) SIZED(vload_half)(0, p)
#define store(value, p) SIZED(vstore_half)(value, 0, p)
#endif

#if WIDTH == 2
#define EVENS s00
#define ODDS s11
#define PARTNERS s10
#elif WIDTH == 4
#define EVENS s0022
#define ODDS s1133
#define PARTNERS s1032
#elif WIDTH == 8
#define EVENS s00224466
#define ODDS s11335577
#define PARTNERS s10325476
#elif WIDTH == 16
#define EVENS s0022446688aaccee
#define ODDS s1133557799bbddff
#define PARTNERS s1032547698badcfe
#endif

#if ADJACENT && WIDTH > 1
// A vector holds whole pairs, so it is rotated where it lies, without being split into its two members.
INLINE vector rotate_within(vector v, global const float *cosines, global const float *sines) {
    vector c = load_floats(cosines), s = load_floats(sines);
#if PACKED
    c = c.EVENS;
    s = s.ODDS;
#endif
    vector sign = 1.0f;
    sign.even = -1.0f;
    return c * v + sign * s * v.PARTNERS;
}
#endif

INLINE long offset(long4 steps, long outer, long middle, long inner) {
    return steps.s0 * outer + steps.s1 * middle + steps.s2 * inner + steps.s3;
}

// Heads lie on three axes, and each `steps` holds the three strides and then the start, in elements.
// x and y may be the same memory.
kernel void rope(global const DATA *x, global DATA *y,
                 global const float *restrict cosines, global const float *restrict sines,
                 global const int *restrict rows,
                 long4 x_steps, long4 y_steps, long4 row_steps, uint middles) {
    const long lane = get_global_id(0), inner = get_global_id(1);
    const uint outer = (uint)get_global_id(2) / middles, middle = (uint)get_global_id(2) % middles;
    const long row = rows[offset(row_steps, outer, middle, inner)];
    x += offset(x_steps, outer, middle, inner);
    y += offset(y_steps, outer, middle, inner);
    cosines += row * ROTARY;
    sines += row * ROTARY;

    const long a = (ADJACENT ? 2 : 1) * WIDTH * lane, b = a + (ADJACENT ? WIDTH : ROTARY / 2);
    const vector xa = load(x + START + a), xb = load(x + START + b);
#if ADJACENT && WIDTH > 1
    const vector ya = rotate_within(xa, cosines + a, sines + a);
    const vector yb = rotate_within(xb, cosines + b, sines + b);
#else
    const vector ya = load_floats(cosines + a) * xa - load_floats(sines + (PACKED ? b : a)) * xb;
    const vector yb = load_floats(cosines + (PACKED ? a : b)) * xb + load_floats(sines + b) * xa;
#endif
    store(ya, y + START + a);
    store(yb, y + START + b);

    // The lanes share the dimensions that pass through. The count of turns is a constant, so this unrolls.
    for (int turn = 0; turn < HEAD - ROTARY; turn += ROTARY / 2) {
        const size_t i = turn + WIDTH * lane, at = i < START ? i : i + ROTARY;
        if (turn + ROTARY / 2 <= HEAD - ROTARY || i < HEAD - ROTARY) store(load(x + at), y + at);
    }
}
