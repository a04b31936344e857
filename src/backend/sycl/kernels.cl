/* The kernels of the SYCL back end. They are in OpenCL C, which needs no SYCL compiler. */

#define WORD_BYTES 16
#define LINE_BYTES 64
#define SHORTEST_STREAMED_BYTES 1024

typedef global uchar *address;
typedef uint16 __attribute__((aligned(1))) unaligned_line;

/* As kvstow_piece. */
typedef struct piece {
    ulong address, stride;
    uint packed_offset, packed_stride, bytes, count;
} piece;

/* As in kernels.cpp. */
typedef struct share {
    ulong to, from, bytes;
} share;

static void copy_unaligned(address to, address from, uint bytes)
{
    uint words = bytes / WORD_BYTES;
    for (size_t word = 0; word < words; word++)
        vstore16(vload16(word, from), word, to);
    for (uint at = words * WORD_BYTES; at < bytes; at++)
        to[at] = from[at];
}

/* For a GPU. A work-group takes a piece, and neighbouring work-items take neighbouring words. */
kernel void kvstow_pack(global const piece *pieces, address bounce, uint packs)
{
    const piece mine = pieces[get_group_id(0)];
    const uint run_words = (mine.bytes + WORD_BYTES - 1) / WORD_BYTES;
    for (uint word = get_local_id(0); word < run_words * mine.count; word += get_local_size(0)) {
        const ulong run = word / run_words, at = word % run_words * WORD_BYTES;
        address row = (address)(mine.address + run * mine.stride + at);
        address packed = bounce + mine.packed_offset + run * mine.packed_stride + at;
        address to = packs ? packed : row, from = packs ? row : packed;
        const uint bytes = min(mine.bytes - (uint)at, (uint)WORD_BYTES);
        if (((ulong)to | (ulong)from | bytes) % WORD_BYTES == 0)
            *(global uint4 *)to = *(global uint4 *)from;
        else
            copy_unaligned(to, from, bytes);
    }
}

/* Streaming stores do not fetch a line before they overwrite it, and so are twice as fast. */
static void copy_streaming(address to, address from, uint bytes)
{
    uint at = -(ulong)to % LINE_BYTES;
    copy_unaligned(to, from, at);
    for (; bytes - at >= LINE_BYTES; at += LINE_BYTES) {
        const uint16 line = *(global unaligned_line *)(from + at);
        __builtin_nontemporal_store(line, (global uint16 *)(to + at));
    }
    copy_unaligned(to + at, from + at, bytes - at);
}

/* For a CPU. Groups of one item keep its compiler from putting shares in the lanes of a vector. */
kernel __attribute__((reqd_work_group_size(1, 1, 1))) void kvstow_batch(global const share *shares,
                                                                        ulong count)
{
    const ulong group = get_group_id(0), groups = get_num_groups(0);
    for (ulong i = count * group / groups; i < count * (group + 1) / groups; i++) {
        const share next = shares[i];
        if (next.bytes < SHORTEST_STREAMED_BYTES)
            copy_unaligned((address)next.to, (address)next.from, (uint)next.bytes);
        else
            copy_streaming((address)next.to, (address)next.from, (uint)next.bytes);
    }
    /* Nothing else orders streaming stores. */
    atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_seq_cst, memory_scope_device);
}
