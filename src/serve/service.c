/* Tells the threads that answer clients which run of the server is up. */
#include "serve/service.h"

#include "serve/log.h"

enum {
    RESTART_WAIT_MS = 120000
};

void kvs_service_set(kvs_service *service, kvs_session *session, bool ready)
{
    pthread_mutex_lock(&service->lock);
    kvs_session *previous = service->session;
    service->session = kvs_session_retain(session);
    service->ready = ready;
    service->ever_ready = service->ever_ready || ready;
    pthread_mutex_unlock(&service->lock);
    kvs_session_release(previous);
}

kvs_session *kvs_service_current(kvs_service *service, bool *ready)
{
    pthread_mutex_lock(&service->lock);
    kvs_session *session = kvs_session_retain(service->session);
    *ready = service->ready;
    pthread_mutex_unlock(&service->lock);
    return session;
}

kvs_session *kvs_service_await(kvs_service *service, const kvs_patience *patience)
{
    double deadline_ms = kvs_now_ms() + RESTART_WAIT_MS;
    for (;;) {
        pthread_mutex_lock(&service->lock);
        kvs_session *session = service->ready ? kvs_session_retain(service->session) : NULL;
        bool restarting = service->ever_ready;
        pthread_mutex_unlock(&service->lock);
        if (session || !restarting || kvs_patience_is_over(patience) || kvs_now_ms() > deadline_ms)
            return session;
        kvs_sleep_ms(20);
    }
}
