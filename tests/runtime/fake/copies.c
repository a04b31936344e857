/* Checks copies as a driver does, and queues them. */
#include "sim.h"

#include <stdlib.h>
#include <string.h>

typedef struct checked_copy {
    sim_work work;
    bool pageable;
} checked_copy;

static uint64_t extent(const sim_copy *copy, uint64_t pitch)
{
    return copy->height ? (copy->height - 1) * pitch + copy->width : copy->width;
}

static bool is_on_device(uintptr_t address)
{
    const sim_range *range = sim_range_overlapping(address, 1);
    return range && range->memory == SIM_DEVICE;
}

static bool is_registered(uintptr_t address)
{
    const sim_range *range = sim_range_overlapping(address, 1);
    return range && range->memory == SIM_REGISTERED;
}

static int find_device_side(uintptr_t address, uint64_t bytes, unsigned char **contents)
{
    const sim_range *range = sim_range_holding(address, bytes);
    if (!range || range->memory != SIM_DEVICE)
        return FAKE_INVALID_VALUE;
    if (range->device != sim_current_device())
        return sim_violation("memory of device %d was copied on device %d", range->device,
                             sim_current_device());
    *contents = sim_contents(range, address);
    return 0;
}

static int find_host_side(uintptr_t address, uint64_t bytes, bool *pageable)
{
    const sim_range *range = sim_range_overlapping(address, bytes);
    if (!address || (range && range->memory == SIM_DEVICE))
        return FAKE_INVALID_VALUE;
    if (range && range != sim_range_holding(address, bytes)) {
        sim_violation("a copy crosses the edge of a registration");
        return FAKE_INVALID_VALUE;
    }
    *pageable = !range || (!range->portable && range->device != sim_current_device());
    return 0;
}

static int check_pitches(const sim_copy *copy)
{
    uint64_t largest = sim.settings.largest_pitch;
    if (copy->height && (copy->to_pitch < copy->width || copy->from_pitch < copy->width ||
                         copy->to_pitch > largest || copy->from_pitch > largest)) {
        sim_violation("a 2D copy has a pitch below its width or above the device's limit");
        return FAKE_INVALID_VALUE;
    }
    return 0;
}

static int accept_pageable(sim_work *work)
{
    sim.ledger.pageable_copies++;
    if (!sim.settings.wddm)
        return 0;
    work->corrupt = sim_engine_is_uploading();
    ++*(work->corrupt ? &sim.ledger.corrupted_copies : &sim.ledger.refused_copies);
    return work->corrupt ? 0 : FAKE_INVALID_VALUE;
}

static int check_copy(sim_copy copy, checked_copy *checked)
{
    bool to_device =
        copy.direction == SIM_INFERRED ? is_on_device(copy.to) : copy.direction != SIM_TO_HOST;
    bool from_device =
        copy.direction == SIM_INFERRED ? is_on_device(copy.from) : copy.direction != SIM_TO_DEVICE;
    unsigned char *to = (unsigned char *)copy.to, *from = (unsigned char *)copy.from;
    uint64_t to_bytes = extent(&copy, copy.to_pitch), from_bytes = extent(&copy, copy.from_pitch);
    bool to_pageable = false, from_pageable = false;
    int error = check_pitches(&copy);
    if (!error)
        error = to_device ? find_device_side(copy.to, to_bytes, &to)
                          : find_host_side(copy.to, to_bytes, &to_pageable);
    if (!error)
        error = from_device ? find_device_side(copy.from, from_bytes, &from)
                            : find_host_side(copy.from, from_bytes, &from_pageable);
    checked->pageable = to_pageable || from_pageable;
    checked->work = (sim_work){.kind = SIM_COPY,
                               .to = to,
                               .from = from,
                               .width = copy.width,
                               .height = copy.height ? copy.height : 1,
                               .to_pitch = copy.to_pitch,
                               .from_pitch = copy.from_pitch};
    return !error && checked->pageable ? accept_pageable(&checked->work) : error;
}

static int queue_copy(sim_copy copy, void *handle)
{
    if (copy.direction < SIM_TO_DEVICE || copy.direction > SIM_INFERRED)
        return FAKE_INVALID_VALUE;
    sim_stream *stream;
    int error = sim_find_working_stream(handle, &stream);
    if (error || !copy.width)
        return error;
    checked_copy checked;
    error = check_copy(copy, &checked);
    if (error)
        return error;
    sim.ledger.undirected_copies += copy.direction == SIM_INFERRED;
    sim.ledger.copies++;
    sim.ledger.copies_2d += copy.height != 0;
    sim_queue(stream, &checked.work);
    if (checked.pageable)
        sim_reach(sim_tail(stream));
    return 0;
}

int sim_copy_async(sim_copy copy, void *stream)
{
    int error = sim_begin(FAKE_COPY, SIM_ON_DEVICE);
    return sim_end(error ? error : queue_copy(copy, stream));
}

int sim_copy_batch(const void *to, const void *from, const size_t *bytes, size_t count,
                   void *handle)
{
    sim_stream *stream;
    int error = sim_begin(FAKE_COPY, SIM_ON_DEVICE);
    if (!error)
        error = sim_find_working_stream(handle, &stream);
    if (!error && (!count || stream->legacy))
        error = FAKE_INVALID_VALUE;
    if (error)
        return sim_end(error);
    checked_copy *copies = sim_allocate_zeroed(count * sizeof *copies);
    bool pageable = false;
    for (size_t i = 0; i < count && !error; i++) {
        sim_copy copy = {.direction = SIM_INFERRED, .width = bytes[i]};
        memcpy(&copy.to, (const char *)to + i * sizeof copy.to, sizeof copy.to);
        memcpy(&copy.from, (const char *)from + i * sizeof copy.from, sizeof copy.from);
        error = bytes[i] ? check_copy(copy, &copies[i]) : FAKE_INVALID_VALUE;
        if (!error && sim.settings.wsl && (is_registered(copy.to) || is_registered(copy.from)))
            error = sim_violation("a batch copy took a registered address for the device's");
        pageable |= copies[i].pageable;
    }
    /* The copies of a batch have no order, so they run backwards. */
    for (size_t i = count; i > 0 && !error; i--)
        sim_queue(stream, &copies[i - 1].work);
    free(copies);
    sim.ledger.batches += !error;
    sim.ledger.copies += error ? 0 : count;
    if (!error && pageable)
        sim_reach(sim_tail(stream));
    return sim_end(error);
}
