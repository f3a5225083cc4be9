/* Who hears of an event, under which ids, and the telling. */
#include "sdk.h"

__thread uint64_t open_correlation;

#define EACH_LISTENER(it) \
    for (struct listener *it = audience->listeners; it < audience->listeners + audience->size; it++)

static bool wants(const struct service *service, int operation) {
    return service->callback &&
           (operation == ANY_OPERATION || !service->is_selective || service->operations[operation]);
}

struct listener *admit(struct audience *audience, struct context *context) {
    EACH_LISTENER(it)
        if (it->context == context) return it;
    if (audience->size == COUNT(audience->listeners))
        die("more contexts trace one event than the stand-in allows");
    audience->listeners[audience->size] = (struct listener){.context = context};
    return &audience->listeners[audience->size++];
}

bool gather(struct audience *audience, int kind, int operation) {
    *audience = (struct audience){.kind = kind, .thread = gettid()};
    EACH_CONTEXT(it)
        if (it->is_active && wants(&it->callbacks[kind], operation)) admit(audience, it);
    return audience->size;
}

/* An `internal` id of 0 asks for a fresh one. */
void correlate(struct audience *audience, uint64_t internal, int request_kind, int operation) {
    static _Atomic uint64_t last;
    audience->internal = internal ?: atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
    EACH_LISTENER(it) it->external = external_id(it->context, request_kind, operation, audience->internal);
}

void call_back(struct audience *audience, int operation, int phase, const void *payload) {
    EACH_LISTENER(it) {
        struct service *service = &it->context->callbacks[audience->kind];
        if (!wants(service, operation)) continue;
        callback_record record = {.context_id = it->context->id,
                                  .thread_id = audience->thread,
                                  .internal = audience->internal,
                                  .external = it->external,
                                  .kind = audience->kind,
                                  .operation = operation,
                                  .phase = phase,
                                  .payload = payload};
        service->callback(record, &it->own, service->data);
    }
}
