/* Keeps the server running, and parks what it holds before it is stopped. */
#include "serve/child/supervisor.h"

#include "serve/child/launch.h"
#include "serve/child/probe.h"
#include "serve/log.h"
#include "serve/slots/parking.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    WATCH_MS = 50,
    STOP_GRACE_MS = 10000,
    FIRST_BACK_OFF_MS = 250,
    LONGEST_BACK_OFF_MS = 30000,
    STEADY_MS = 60000, /* A run this long ends the back-off. */
    MOST_FAILED_STARTS = 5
};

typedef enum run_end {
    RUN_READY, /* It has not ended. */
    RUN_STOPPED,
    RUN_NEVER_READY,
    RUN_DIED,
    RUN_AGAIN /* kvstow wants it started anew. */
} run_end;

typedef struct supervisor {
    kvs_service *service;
    kvs_resources *resources;
    kvs_child child;
    bool started;
    kvs_session *session;
    const char *output_path; /* For the server's messages, or NULL. */
    bool passing;            /* The server keeps its own caching. */
    bool ever_cached;
    bool seen_without_keys; /* Only until it serves: a wrapper may change meanwhile. */
    unsigned runs;
} supervisor;

static bool choose_address(supervisor *self)
{
    kvs_server *server = &self->session->server;
    if (!kvs_address_for_child(self->resources->scratch.home.path, self->runs++,
                               &server->address)) {
        kvs_tell("cannot find a port for the server: %s", kvs_message());
        return false;
    }
    if (server->address.port &&
        (self->seen_without_keys || !kvs_may_have_hidden_keys(&self->resources->flags)))
        kvs_make_private_key(server->private_key);
    return true;
}

static bool start_child(supervisor *self)
{
    self->started = false;
    self->session = kvs_session_create(self->resources);
    if (!self->session || !choose_address(self))
        return false;
    const kvs_server *server = &self->session->server;
    char port[16];
    snprintf(port, sizeof port, "%d", server->address.port);
    kvs_buffer slot_folder = {0};
    kvs_add_plain_path(&slot_folder, self->resources->scratch.links);
    kvs_child_settings settings = {.host =
                                       server->address.port ? "127.0.0.1" : server->address.path,
                                   .port = server->address.port ? port : NULL,
                                   .slot_folder = self->passing ? NULL : slot_folder.bytes,
                                   .drops_keys = server->private_key[0] != '\0'};
    const char **command = kvs_flags_child_command(&self->resources->flags, &settings);
    self->started = command && !slot_folder.failed &&
                    kvs_launch(&self->child, command, server->private_key, self->output_path);
    free(command);
    kvs_buffer_free(&slot_folder);
    return self->started;
}

/* A port was only free when it was chosen. Whoever else answers there must get no prompt. */
static bool find_process(const supervisor *self)
{
    kvs_server *server = &self->session->server;
    server->process = kvs_address_listener(&server->address);
    if (!server->process && server->address.port && !kvs_is_wrapped(&self->resources->flags))
        server->process = self->child.process;
    if (!server->address.port || !server->process ||
        kvs_child_includes(&self->child, server->process))
        return true;
    kvs_tell("port %d was meant for the server, but another program answers there",
             server->address.port);
    return false;
}

static void describe_end(const supervisor *self, char *text, size_t capacity)
{
    if (self->started)
        kvs_child_describe_end(&self->child, text, capacity);
    else
        snprintf(text, capacity, "failed");
}

static long status_of(const supervisor *self, const kvs_server *server, const char *path)
{
    kvs_patience patience = {.stop = self->resources->stop};
    kvs_reply reply = kvs_server_call(server, &patience, path, NULL, 0);
    kvs_buffer_free(&reply.body);
    return reply.status;
}

static run_end await_health(supervisor *self)
{
    for (int pause_ms = 5;; pause_ms = KVS_MIN(pause_ms + 1, WATCH_MS)) {
        if (*self->resources->stop)
            return RUN_STOPPED;
        if (!kvs_child_is_alive(&self->child))
            return RUN_NEVER_READY;
        /* Under --api-prefix the health check may need a key too. */
        long status = status_of(self, &self->session->server, "/health");
        if (status != 0 && status != 503)
            break;
        kvs_sleep_ms(pause_ms);
    }
    if (!find_process(self))
        return RUN_NEVER_READY;
    self->service->locked_out = status_of(self, &self->session->server, "/props") == 401;
    return RUN_READY;
}

/* The server tells whether it has keys only once it has loaded, and never how many. So one that may
 * have hidden keys gets a private key only after a start without it has shown that there are none.
 */
static run_end guard_port(supervisor *self)
{
    const kvs_server *server = &self->session->server;
    kvs_server stranger = {.address = server->address, .prefix = server->prefix};
    if (!server->address.port || status_of(self, &stranger, "/props") != 200)
        return RUN_READY;
    if (server->private_key[0]) {
        kvs_tell("the server did not get the variable LLAMA_API_KEY, so any program on this "
                 "machine can reach its slots; let the wrapper pass it on, or set --api-key");
        return RUN_READY;
    }
    kvs_tell("the server turns out to have no API key; starting it again with a random one to "
             "guard its port (an --api-key of your own saves this second start)");
    self->seen_without_keys = true;
    return RUN_AGAIN;
}

static run_end probe(supervisor *self)
{
    kvs_buffer reason = {0};
    kvs_probe_outcome outcome = kvs_probe(self->session, &reason);
    bool usable = outcome == KVS_PROBE_CACHING || outcome == KVS_PROBE_ROUTER;
    run_end end = usable ? RUN_READY : RUN_AGAIN;
    self->ever_cached = self->ever_cached || usable;
    if (outcome == KVS_PROBE_CACHING) {
        kvs_say_caching(self->session, NULL);
    } else if (outcome == KVS_PROBE_ROUTER) {
        kvs_tell("the server is a router; each model is cached once it is loaded");
    } else if (outcome == KVS_PROBE_STALE) {
        kvs_tell("a file changed while the server was loading; starting it again");
    } else if (self->service->ever_ready && !kvs_server_answers(&self->session->server)) {
        end = RUN_NEVER_READY;
    } else {
        kvs_set_caching_off(self->resources, reason.bytes ? reason.bytes : "memory ran out");
        self->passing = true;
    }
    kvs_buffer_free(&reason);
    return end;
}

static run_end watch(supervisor *self)
{
    kvs_service_set(self->service, self->session, true);
    self->seen_without_keys = false;
    while (!*self->resources->stop) {
        if (!kvs_child_is_alive(&self->child))
            return RUN_DIED;
        if (self->session->restart) {
            kvs_tell("the server would wake with other files; starting it again");
            return RUN_AGAIN;
        }
        kvs_sleep_ms(WATCH_MS);
    }
    return RUN_STOPPED;
}

static void end_run(supervisor *self)
{
    kvs_service_set(self->service, NULL, false);
    if (self->session)
        self->session->retired = true;
    kvs_child_stop(&self->child, *self->resources->give_up ? 0 : STOP_GRACE_MS);
    kvs_router_clear(&self->service->router, false);
    if (self->session) {
        kvs_keeper_stop(self->session);
        if (self->session->server.address.path[0])
            kvs_files.remove(self->session->server.address.path);
    }
    kvs_session_release(self->session);
}

static run_end run_once(supervisor *self, kvs_front *front)
{
    run_end end = RUN_NEVER_READY;
    if (start_child(self)) {
        kvs_service_set(self->service, self->session, false);
        end = await_health(self);
    }
    if (end == RUN_READY)
        end = guard_port(self);
    if (end == RUN_READY && !self->passing)
        end = probe(self);
    if (end == RUN_READY)
        end = watch(self);
    if (end == RUN_STOPPED) {
        kvs_front_stop(front);
        kvs_park_everything(self->session);
        kvs_router_clear(&self->service->router, true);
    }
    end_run(self);
    return end;
}

static void back_off(const supervisor *self, int duration_ms)
{
    kvs_patience patience = {.stop = self->resources->stop,
                             .deadline_ms = kvs_now_ms() + duration_ms};
    while (!kvs_patience_is_over(&patience))
        kvs_sleep_ms(WATCH_MS);
}

bool kvs_supervise(kvs_service *service, kvs_front *front)
{
    supervisor self = {.service = service, .resources = &service->resources};
    const char *obstacle = kvs_flags_obstacle(&service->resources.flags);
    self.passing = obstacle != NULL;
    if (obstacle)
        kvs_set_caching_off(self.resources, obstacle);
    else
        kvs_flags_explain(&service->resources.flags);
    int back_off_ms = FIRST_BACK_OFF_MS;
    for (int failed_starts = 0; !*service->resources.stop;) {
        double began_ms = kvs_now_ms();
        run_end end = run_once(&self, front);
        if (end == RUN_STOPPED || end == RUN_AGAIN)
            continue;
        /* What stopped the caching may have passed. */
        self.passing = self.passing && !self.ever_cached;
        char how[96];
        describe_end(&self, how, sizeof how);
        failed_starts = end == RUN_NEVER_READY ? failed_starts + 1 : 0;
        if (!service->ever_ready || failed_starts == MOST_FAILED_STARTS) {
            kvs_tell("the server %s before it was ready; its own message is above", how);
            return false;
        }
        if (kvs_now_ms() - began_ms > STEADY_MS)
            back_off_ms = FIRST_BACK_OFF_MS;
        kvs_tell("the server %s; starting it again in %.2g s", how, back_off_ms / 1e3);
        atomic_fetch_add(&service->resources.metrics.counts[KVS_COUNT_RESTARTS], 1);
        back_off(&self, back_off_ms);
        back_off_ms = KVS_MIN(2 * back_off_ms, LONGEST_BACK_OFF_MS);
    }
    return true;
}

static void note_findings(const kvs_session *session, kvs_server_findings *findings)
{
    const kvs_codec *codec = &session->codec;
    findings->kind = kvs_codec_kind(codec);
    findings->slots = session->slots.count;
    findings->context_tokens = session->server.context_tokens;
    findings->token_bytes = codec->token_bytes;
    findings->running_bytes = session->running_bytes;
    findings->media = codec->projector.length > 0;
    findings->draft = codec->draft != NULL;
    kvs_buffer_print(&findings->identity, "%s", kvs_buffer_text(&session->identity.parts));
}

/* Returns whether it is worth another try. */
static bool try_once(supervisor *self, kvs_server_findings *findings)
{
    kvs_buffer_free(&findings->problem);
    bool ready = start_child(self) && await_health(self) == RUN_READY;
    kvs_probe_outcome outcome =
        ready ? kvs_probe(self->session, &findings->problem) : KVS_PROBE_REFUSED;
    findings->router = outcome == KVS_PROBE_ROUTER;
    findings->cached = findings->router || outcome == KVS_PROBE_CACHING;
    if (outcome == KVS_PROBE_CACHING)
        note_findings(self->session, findings);
    end_run(self);
    if (!ready) {
        char how[96];
        describe_end(self, how, sizeof how);
        kvs_buffer_print(&findings->problem, "the server %s before it was ready", how);
        kvs_file_read_all(self->output_path, SIZE_MAX, &findings->output);
    }
    return outcome == KVS_PROBE_STALE;
}

void kvs_try_server(kvs_service *service, kvs_server_findings *findings)
{
    kvs_buffer path = {0};
    kvs_buffer_print(&path, "%s/output", service->resources.scratch.home.path);
    supervisor self = {
        .service = service, .resources = &service->resources, .output_path = path.bytes};
    /* The first start may have downloaded the model. */
    if (try_once(&self, findings))
        try_once(&self, findings);
    kvs_buffer_free(&path);
}
