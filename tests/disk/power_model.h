/* Follows kvstow's calls, and makes the folders that a power loss could leave after each of them.
 *
 * A file's sectors and length are each as of its last sync, as now, or garbage if those differ.
 * Each name is as of its folder's last sync or as at any time since, whatever became of other
 * names. */
#ifndef TESTS_DISK_POWER_MODEL_H
#define TESTS_DISK_POWER_MODEL_H

#include "disk/folders.h"

typedef struct test_image test_image;

/* Watches an empty folder. */
void test_power_watch(const char *dir, uint64_t seed);

/* Later images carry this number, which says what had been promised by then. */
void test_power_set_stage(unsigned stage);

/* Stops watching, and returns the first image. They are released with the owned things. */
const test_image *test_power_finish(void);

const test_image *test_image_next(const test_image *image);
unsigned test_image_stage(const test_image *image);
void test_image_unpack(const test_image *image, const char *dir);

#endif
