/* The engine's side of the suite: buffers, streams and slow work, on the subject's own table. All
 * that these functions make is owned by the test. */
#ifndef TESTS_CONFORMANCE_DEVICE_H
#define TESTS_CONFORMANCE_DEVICE_H

#include "conformance/subject.h"
#include "support/support.h"

#define MOST_DEVICES 3

/* Calls an entry of the table inside `enter`, and gives its code. */
#define ON_DEVICE(device, entry, ...)                                                              \
    (device_enter(device),                                                                         \
     device_leave(subject.backend->entry(subject.backend->context, __VA_ARGS__)))
#define assert_on_device(...) assert_int_equal(ON_DEVICE(__VA_ARGS__), 0)

extern conformance_subject subject;
extern uint32_t device_count; /* Those that the suite uses. */

/* For ON_DEVICE, on the test's own thread. */
void device_enter(uint32_t device);
int device_leave(int code);

/* A buffer on a device, and pinned memory of the same length through which it is filled and read.
 */
typedef struct device_buffer {
    uint32_t device;
    void *handle;
    uint64_t bytes;
    unsigned char *pinned;
    void *pinned_handle;
} device_buffer;

typedef struct device_stream {
    uint32_t device;
    void *handle;
    void *event; /* The latest recording. */
} device_stream;

/* Both sides start with the same random bytes. */
device_buffer *buffer_make(uint32_t device, uint64_t bytes, uint64_t seed);

/* Queues a copy of the whole buffer to or from its pinned side. */
void buffer_queue(const device_buffer *buffer, const device_stream *stream,
                  kvstow_direction direction);

/* The same, and waits. Returns the pinned side. */
unsigned char *buffer_copy(const device_buffer *buffer, kvstow_direction direction);

kvstow_place buffer_place(const device_buffer *buffer);

device_stream *stream_make(uint32_t device);
void *stream_record(device_stream *stream);
void stream_synchronize(const device_stream *stream);

/* Delays the stream's later work by some tens of milliseconds. Work that fails to wait for the
 * stream then overtakes it; work that waits passes however slow the machine is. */
void stream_delay(const device_stream *stream);

/* An order for that stream's work so far: by the stream, or by an event recorded on it now. */
kvstow_order stream_order(device_stream *stream, kvstow_after after);
kvstow_order idle_order(uint32_t device);

unsigned char *random_bytes(uint64_t bytes, uint64_t seed);

#endif
