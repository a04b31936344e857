/* The report that verify and gc share. */
#ifndef KVS_CLI_UPKEEP_H
#define KVS_CLI_UPKEEP_H

#include <kvstow/folder.h>

#include <jansson.h>

json_t *kvs_upkeep_json(const kvstow_upkeep_report *report);

/* Prints a line if the folder has files that were left alone. */
void kvs_print_foreign_files(const kvstow_upkeep_report *report);

#endif
