/* The entries of the SYCL table that launch kernels.cl. */
#ifndef KVS_BACKEND_SYCL_KERNELS_H
#define KVS_BACKEND_SYCL_KERNELS_H

#include "backend/sycl/runtime.h"

namespace kvs_sycl
{

/* Adds copy_batch, if all devices are CPUs on which its kernel builds. Those reach the host's
 * memory themselves, so a bounce buffer would only make them copy everything twice. */
bool offer_batch_kernel(runtime &self);

/* Adds the entries of the pack kernel, for all other devices. */
void offer_pack_kernel(kvstow_backend &table);

} // namespace kvs_sycl

#endif
