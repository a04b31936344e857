/* BLAKE2b-256 digests over length-prefixed fields. */
#include "index/digest.h"

#include <sodium/core.h>
#include <stdatomic.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Keys and objects hold numbers and tokens as they lie in a little-endian machine's memory."
#endif

/* sodium_init picks the fastest BLAKE2b. If it fails, the portable one gives the same digests. */
static void start_sodium(void)
{
    static atomic_bool started;
    if (!atomic_load(&started))
        atomic_store(&started, sodium_init() >= 0);
}

void kvs_hash_begin(kvs_hasher *hasher, const kvs_digest *secret, const char *purpose)
{
    start_sodium();
    crypto_generichash_init(&hasher->state, secret ? secret->bytes : NULL,
                            secret ? KVS_DIGEST_BYTES : 0, KVS_DIGEST_BYTES);
    kvs_hash_field(hasher, purpose, strlen(purpose));
}

void kvs_hash_number(kvs_hasher *hasher, uint64_t number)
{
    crypto_generichash_update(&hasher->state, (const unsigned char *)&number, sizeof number);
}

void kvs_hash_field(kvs_hasher *hasher, const void *bytes, size_t length)
{
    kvs_hash_number(hasher, length);
    if (length)
        crypto_generichash_update(&hasher->state, bytes, length);
}

kvs_digest kvs_hash_end(kvs_hasher *hasher)
{
    kvs_digest digest;
    crypto_generichash_final(&hasher->state, digest.bytes, KVS_DIGEST_BYTES);
    return digest;
}

kvs_digest kvs_digest_of(const char *purpose, const void *bytes, size_t length)
{
    kvs_hasher hasher;
    kvs_hash_begin(&hasher, NULL, purpose);
    kvs_hash_field(&hasher, bytes, length);
    return kvs_hash_end(&hasher);
}
