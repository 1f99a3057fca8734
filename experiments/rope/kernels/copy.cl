// The least that any kernel must do with its bytes. One work-item moves a cache line.
kernel void copy(global const uint8 *restrict source, global uint8 *restrict target) {
    const size_t at = 2 * get_global_id(0);
    target[at] = source[at];
    target[at + 1] = source[at + 1];
}
