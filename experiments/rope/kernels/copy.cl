// The least that any kernel must do with its bytes. One work-item moves a cache line.
// STREAM is as in rope.cl: the yardstick gets every means that the rotation has.
#if STREAM && defined(__clang__)
#define put(value, p) __builtin_nontemporal_store(value, p)
#else
#define put(value, p) (*(p) = (value))
#endif

kernel void copy(global const uint8 *restrict source, global uint8 *restrict target) {
    const size_t at = 2 * get_global_id(0);
    put(source[at], target + at);
    put(source[at + 1], target + at + 1);
}
