/* BLAKE2b-256 digests over length-prefixed fields. Numbers are 64-bit little-endian. */
#ifndef KVS_INDEX_DIGEST_H
#define KVS_INDEX_DIGEST_H

#include <sodium/crypto_generichash.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define KVS_DIGEST_BYTES 32

typedef struct kvs_digest {
    unsigned char bytes[KVS_DIGEST_BYTES];
} kvs_digest;

typedef struct kvs_hasher {
    crypto_generichash_state state;
} kvs_hasher;

/* `secret` is BLAKE2b's key, or NULL. `purpose` is the first field. */
void kvs_hash_begin(kvs_hasher *hasher, const kvs_digest *secret, const char *purpose);
void kvs_hash_number(kvs_hasher *hasher, uint64_t number);

/* The field's length as a number, then its bytes. */
void kvs_hash_field(kvs_hasher *hasher, const void *bytes, size_t length);
kvs_digest kvs_hash_end(kvs_hasher *hasher);

/* The digest of a purpose and one field, without a secret. */
kvs_digest kvs_digest_of(const char *purpose, const void *bytes, size_t length);

static inline bool kvs_digest_equal(const kvs_digest *a, const kvs_digest *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

#endif
