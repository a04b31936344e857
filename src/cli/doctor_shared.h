/* The doctor's checks of a shared store. */
#ifndef KVS_CLI_DOCTOR_SHARED_H
#define KVS_CLI_DOCTOR_SHARED_H

#include <jansson.h>
#include <stdbool.h>

/* Tries each call that a store needs, on one small object that it removes again. */
json_t *kvs_examine_shared(const char *url, bool *usable);

void kvs_print_shared(const json_t *findings);

#endif
