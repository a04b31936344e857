/* Random parks, resumes and upkeep, with every resume compared byte for byte. */
#include "soak/seat.h"

#include <kvstow/folder.h>

#include <stdlib.h>
#include <time.h>

#define MOST_TOKENS 400
#define BIT(status) (1U << (status))

/* What an injected fault, a damaged file or a race with another seat may cause. */
#define EXPLAINED                                                                                  \
    (BIT(KVSTOW_MISS) | BIT(KVSTOW_NO_MEMORY) | BIT(KVSTOW_NO_ROOM) | BIT(KVSTOW_DEVICE_ERROR) |   \
     BIT(KVSTOW_INCOMPLETE) | BIT(KVSTOW_CANCELLED) | BIT(KVSTOW_PURGED) | BIT(KVSTOW_IO_ERROR) |  \
     BIT(KVSTOW_DAMAGED))

static uint64_t between(seat *self, uint64_t low, uint64_t high)
{
    return test_random_between(&self->random, low, high);
}

static bool chance(seat *self, unsigned percent)
{
    return test_random_chance(&self->random, percent);
}

static bool succeeded(seat *self, kvstow_status status)
{
    if (status && !(EXPLAINED & BIT(status))) {
        print_error("unexpected %s: %s\n", kvstow_status_name(status), kvstow_message());
        self->failed = true;
    }
    self->failed_calls += status && status != KVSTOW_MISS;
    return status == KVSTOW_OK;
}

/* Both processes draw from the same few conversations, and the clock keeps replacing them. */
static const kvstow_prompt *any_prompt(seat *self)
{
    uint64_t conversation = (uint64_t)time(NULL) + between(self, 0, 23);
    const kvstow_prompt *stem = test_prompt(conversation / 16, 40 + conversation % 3 * 30);
    const kvstow_prompt *prompt =
        test_branch(stem, stem->token_count, conversation, 37 * between(self, 0, 8));
    return conversation % 4 ? prompt : test_salted(prompt, "tenant");
}

static kvstow_status finish(seat *self, kvstow_operation *operation, kvstow_result *result)
{
    if (chance(self, 10))
        kvstow_operation_cancel(operation);
    return kvstow_operation_wait(operation, KVSTOW_STAGE_DONE, KVSTOW_FOREVER, result);
}

static void park(seat *self, chat *talk)
{
    chat_read(talk, talk->prompt);
    const test_engine *engine = talk->source.engine;
    kvstow_operation *whole = NULL, *part = NULL;
    kvstow_status status = KVSTOW_OK;
    uint64_t way = between(self, 0, 2);
    if (way == 0) {
        status = kvstow_park(self->store, &engine->request, &engine->placement, NULL);
    } else if (way == 1) {
        status = kvstow_park_start(self->store, &engine->request, &engine->placement, &whole);
    } else {
        kvstow_placement *early = test_engine_part(engine, (test_part){.end_token = 35});
        kvstow_placement *late = test_engine_part(engine, (test_part){.first_token = 35});
        status = kvstow_park_begin(self->store, &engine->request, &whole);
        status = status ? status : kvstow_park_part_start(whole, late, &part);
        status = status ? status : kvstow_park_part(whole, early);
    }
    succeeded(self, !status && whole ? finish(self, whole, NULL) : status);
    kvstow_operation_release(whole);
    kvstow_operation_release(part);
}

static bool holds_what_was_said(chat *talk, kvstow_status status, uint64_t tokens)
{
    if (status == KVSTOW_INCOMPLETE)
        return chat_holds_at_least(talk, tokens);
    if (status)
        return chat_is_untouched(talk);
    talk->prompt = test_prefix(talk->prompt, tokens);
    return chat_is_exact(talk);
}

static void resume(seat *self, chat *talk)
{
    kvstow_hit *hit = NULL;
    if (!succeeded(self,
                   kvstow_find(self->store, talk->layout, talk->prompt, MOST_TOKENS, &hit, NULL)))
        return;
    chat_poison(&talk->destination);
    const kvstow_placement *destination = &talk->destination.engine->placement;
    kvstow_operation *operation = NULL;
    kvstow_result result = {.size = sizeof result};
    kvstow_status status = chance(self, 50) ? kvstow_resume(hit, destination, &result)
                                            : kvstow_resume_start(hit, destination, &operation);
    kvstow_hit_release(hit);
    if (operation)
        status = finish(self, operation, &result);
    kvstow_operation_release(operation);
    self->verified_resumes += succeeded(self, status);
    if (!holds_what_was_said(talk, status, result.tokens)) {
        print_error("wrong state after a resume that gave %s\n", kvstow_status_name(status));
        self->failed = true;
    }
}

static void copy_there_and_back(seat *self, chat *talk)
{
    chat_read(talk, talk->prompt);
    chat_poison(&talk->destination);
    if (succeeded(self, door_park(self->copier, talk)) &&
        succeeded(self, door_resume(self->copier, talk, NULL)))
        self->failed |= !chat_is_exact(talk);
}

/* A pin that a fault left behind would fill the folder in time, so it insists on unpinning. */
static void pin_for_a_resume(seat *self, chat *talk)
{
    const kvstow_prompt *prompt = talk->prompt;
    succeeded(self, kvstow_pin(self->store, talk->layout, prompt));
    resume(self, talk);
    for (int attempt = 0; attempt < 100; attempt++) {
        kvstow_status status = kvstow_unpin(self->store, talk->layout, prompt);
        if (succeeded(self, status) || status == KVSTOW_MISS)
            return;
        test_sleep_ms(10);
    }
}

static void manage(seat *self, chat *talk)
{
    uint64_t way = between(self, 0, 99);
    kvstow_listing *listing = NULL;
    if (way < 40)
        pin_for_a_resume(self, talk);
    else if (way < 80)
        succeeded(self, kvstow_remove(self->store, talk->layout, talk->prompt));
    else if (way < 90)
        succeeded(self,
                  kvstow_purge(self->store, talk->layout, talk->prompt, between(self, 0, 40)));
    else if (way < 98)
        succeeded(self, kvstow_folder_list(self->store, &listing));
    else
        succeeded(self, kvstow_folder_gc(self->store, NULL, NULL));
    kvstow_listing_release(listing);
}

static void *work(void *argument)
{
    seat *self = argument;
    gpu->select((int)between(self, 0, 1));
    for (uint64_t turns = between(self, 1, 4); turns > 0; turns--) {
        chat *talk = self->chats[between(self, 0, chance(self, 10) ? self->chat_count - 1 : 2)];
        talk->prompt = any_prompt(self);
        uint64_t way = between(self, 0, 99);
        (way < 40 ? park : way < 85 ? resume : way < 95 ? copy_there_and_back : manage)(self, talk);
        test_release_to(0);
    }
    return NULL;
}

/* Not through kvstow's system table, where faults are injected. */
static void start_thread(pthread_t *thread, void *(*run)(void *), seat *self)
{
    if (pthread_create(thread, NULL, run, self))
        abort();
}

static void *replace_workers(void *argument)
{
    seat *self = argument;
    while (!self->failed && kvs_now_ns() < self->until_ns) {
        pthread_t thread;
        start_thread(&thread, work, self);
        pthread_join(thread, NULL);
        self->workers++;
    }
    return NULL;
}

void seat_start(seat *self, uint64_t until_ns)
{
    self->until_ns = until_ns;
    start_thread(&self->thread, replace_workers, self);
}

void seat_join(seat *self)
{
    pthread_join(self->thread, NULL);
}

static void add_model(seat *self, const kvstow_layout *layout, unsigned sites)
{
    chat *talk = chat_make((chat_spec){
        .seed = test_random_next(&self->random),
        .tokens = MOST_TOKENS,
        .layout = layout,
        .sites = sites,
        .arrangement = (test_arrangement)between(self, 0, TEST_ARRANGEMENTS - 1),
        .destination_arrangement = (test_arrangement)between(self, 0, TEST_ARRANGEMENTS - 1)});
    /* The fake keeps an engine's events for good, so each is recorded once. */
    if (chance(self, 50)) {
        chat_order_after_new_events(&talk->source);
        chat_order_after_new_events(&talk->destination);
    }
    self->chats[self->chat_count++] = talk;
}

seat *seat_make(kvstow_store *store, door *copier, uint64_t ram_bytes, unsigned index,
                uint64_t seed)
{
    seat *self = test_allocate(1, sizeof *self);
    *self = (seat){.store = store, .copier = copier, .random = {test_hash(seed, index)}};
    add_model(self, test_plain_layout(KVS_KIB, 32), ON(index % 2));
    add_model(self, test_recurrent_layout(512, 64 * KVS_KIB, 32), ON(0) | ON(1));
    add_model(self, test_hybrid_layout(16), ON(index % 2) | ON(SITE_HEAP));
    if (index == 0)
        add_model(self, test_plain_layout(ram_bytes / 256, 64), ON(0));
    return self;
}
