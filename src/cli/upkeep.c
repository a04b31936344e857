/* Presents a kvstow_upkeep_report. */
#include "cli/upkeep.h"
#include "cli/command.h"
#include "cli/output.h"

#include <stdio.h>

json_t *kvs_upkeep_json(const kvstow_upkeep_report *report)
{
    const kvs_json_number numbers[] = {
        {"objects", report->objects},
        {"bytes", report->bytes},
        {"damaged_objects", report->damaged_objects},
        {"removed_objects", report->removed_objects},
        {"removed_bytes", report->removed_bytes},
        {"foreign_files", report->foreign_files},
    };
    return kvs_json_add_numbers(json_object(), numbers, KVS_COUNT_OF(numbers));
}

void kvs_print_foreign_files(const kvstow_upkeep_report *report)
{
    if (report->foreign_files)
        printf("Left alone, as not kvstow's or of a newer format: %s.\n",
               kvs_format_count(report->foreign_files, "file").text);
}
