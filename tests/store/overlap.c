/* A resume is refused exactly when its destination would get a byte twice. */
#include "support/support.h"

#define BUFFER_BYTES 400
#define MOST_ROWS 6

typedef enum verdict {
    DISJOINT,
    OVERLAPPING,
    OUTSIDE
} verdict;

static kvstow_place random_place(test_random *random, unsigned char *buffer)
{
    /* Strides from a short list, so that regions often take turns within them. */
    static const uint64_t strides[] = {1, 2, 3, 4, 8, 12, 16, 24, 48, 96, 192};
    uint64_t last = COUNT_OF(strides) - 1;
    kvstow_place place = {.size = sizeof place, .buffer_bytes = BUFFER_BYTES};
    place.buffer = buffer;
    place.offset = test_random_between(random, 0, 40);
    place.row_stride = strides[test_random_between(random, 0, last)];
    place.plane_stride = strides[test_random_between(random, 0, last)];
    if (test_random_chance(random, 40))
        return place;
    place.page_rows = (uint32_t)test_random_between(random, 1, 3);
    place.page_stride = strides[test_random_between(random, 0, last)];
    if (test_random_chance(random, 30))
        return place;
    uint32_t *pages = test_allocate(MOST_ROWS, sizeof *pages);
    test_random_order(random, pages, MOST_ROWS);
    if (test_random_chance(random, 10))
        pages[1] = pages[2];
    place.pages = pages;
    place.page_count = MOST_ROWS;
    return place;
}

static verdict mark_bytes(bool *written, const kvstow_place *place, const kvstow_region *region,
                          uint64_t first_row, uint64_t end_row)
{
    verdict found = DISJOINT;
    for (uint64_t row = first_row; row < end_row; row++) {
        uint64_t page = place->page_rows ? row / place->page_rows : 0;
        uint64_t start = place->offset + (row - page * place->page_rows) * place->row_stride +
                         (place->pages ? place->pages[page] : page) * place->page_stride;
        for (uint64_t i = 0; i < region->planes * region->row_bytes; i++) {
            uint64_t at =
                start + i / region->row_bytes * place->plane_stride + i % region->row_bytes;
            if (at >= BUFFER_BYTES)
                return OUTSIDE;
            found = written[at] ? OVERLAPPING : found;
            written[at] = true;
        }
    }
    return found;
}

static verdict try_destination(test_random *random, kvstow_hit *hit, const kvstow_layout *layout)
{
    kvstow_layout_spec spec = test_layout_spec(layout);
    unsigned char *buffer = test_allocate(BUFFER_BYTES, 1);
    bool written[BUFFER_BYTES] = {false};
    kvstow_place places[3];
    kvstow_placement placement = {.size = sizeof placement,
                                  .layout = layout,
                                  .places = places,
                                  .flags = KVSTOW_PLACEMENT_SUBSET};
    placement.place_count = test_random_between(random, 1, COUNT_OF(places));
    placement.first_token = test_random_between(random, 0, 3);
    placement.end_token = test_random_between(random, placement.first_token + 1, MOST_ROWS);
    verdict worst = DISJOINT;
    for (uint32_t i = 0; i < placement.place_count; i++) {
        places[i] = i && test_random_chance(random, 60) ? places[0] : random_place(random, buffer);
        places[i].region = i;
        places[i].offset += test_random_between(random, 0, 12);
        verdict found = mark_bytes(written, &places[i], &spec.regions[i], placement.first_token,
                                   placement.end_token);
        worst = found > worst ? found : worst;
    }
    static const char *const words[] = {"", "overlap", "outside its buffer"};
    assert_fails(worst ? KVSTOW_INVALID : KVSTOW_OK, words[worst],
                 kvstow_resume(hit, &placement, NULL));
    for (size_t at = 0; at < BUFFER_BYTES; at++)
        assert_true(!buffer[at] || (written[at] && !worst));
    return worst;
}

static void the_verdict_agrees_with_marking_every_byte(void **state)
{
    (void)state;
    kvstow_store *store = test_store((kvstow_store_options){0});
    kvstow_region regions[] = {test_rows_region(2, 2, 1, 0), test_rows_region(1, 3, 1, 0),
                               test_rows_region(3, 1, 1, 0)};
    const kvstow_layout *layout =
        test_layout((kvstow_layout_spec){.regions = regions, .region_count = 3, .chunk_tokens = 4});
    assert_ok(test_park(store, layout, test_prompt(1, MOST_ROWS), NULL));
    kvstow_hit *hit = test_find(store, layout, test_prompt(1, MOST_ROWS));
    test_random random = {test_setting("KVSTOW_TEST_SEED", 1)};
    uint64_t verdicts[3] = {0};
    for (int round = 0; round < 10000; round++) {
        size_t mark = test_mark();
        verdicts[try_destination(&random, hit, layout)]++;
        test_release_to(mark);
    }
    for (size_t i = 0; i < COUNT_OF(verdicts); i++)
        assert_true(verdicts[i] > 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_verdict_agrees_with_marking_every_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
