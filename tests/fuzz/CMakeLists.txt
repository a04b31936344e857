kvstow_add_fuzzer(object SOURCES object.c SEEDS ../disk/golden/objects ../disk/golden/purges)
