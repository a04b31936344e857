/* The shape of the pack kernel's launch, which the kernel and its launcher share. */
#ifndef KVS_BACKEND_KERNEL_PACK_H
#define KVS_BACKEND_KERNEL_PACK_H

#define KVS_WARP_THREADS 32
#define KVS_PACK_BLOCK_THREADS 512

/* Many times as fast as the link, and a small part of the GPU. */
#define KVS_PACK_MOST_BLOCKS 64

#endif
