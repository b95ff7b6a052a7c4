#include "launch/readback.h"

typedef struct readback {
    ew_ids_problem problem;
    int64_t count;
    ew_survey *survey;
} readback;

static ew_status check_findings(const void *tiling, void *const *args, ew_block block,
                                void *scratch) {
    (void)block, (void)scratch;
    static const char *const names[] = {"index", "src", "dst", "offsets", "columns"};
    const readback *v = tiling;
    const ew_ids_problem *p = &v->problem;
    const ew_finding *findings = args[0];
    int64_t total = 0;
    for (int64_t i = 0; i < v->count; total += findings[i++].sum)
        if (findings[i].first_bad >= 0)
            return ew_id_error(p->lengths ? "lengths" : names[p->role],
                               p->role == EW_ROLE_SRC || p->role == EW_ROLE_DST ? "edge" : NULL,
                               findings[i].first_bad, p->list.bound, findings[i].value);
    if (v->survey) *v->survey = (ew_survey){findings->most, total, !findings->falls};
    return p->lengths ? ew_expect_total(p, total) : EW_OK;
}

const ew_kernel ew_readback_kernel = {"readback", check_findings};

void ew_declare_readback(ew_context *context, const ew_ids_problem *problem, ew_ref findings,
                         int32_t count) {
    assert(count >= 1 && count <= EW_MOST_FINDINGS);
    if (context->trusts_ids) return;
    readback v = {*problem, count, context->survey};
    findings.read_only = true;
    ew_context_add(context, &(ew_launch){&ew_readback_kernel, 1, 0, &v, sizeof v, &findings, 1});
}

ew_status ew_load_launch(const ew_queue *queue, const ew_bound_launch *launch) {
    return launch->kernel == &ew_readback_kernel ? EW_OK
                                                 : queue->driver->load(queue->device, launch);
}

ew_status ew_enqueue_launch(const ew_queue *queue, void *stream, const ew_bound_launch *launch) {
    if (launch->kernel != &ew_readback_kernel)
        return queue->driver->launch(queue->device, stream, launch);
    ew_finding findings[EW_MOST_FINDINGS];
    int64_t count = ew_min(((const readback *)launch->tiling)->count, EW_MOST_FINDINGS);
    EW_TRY(queue->driver->download(queue->device, stream, findings, launch->args[0],
                                   count * (int64_t)sizeof *findings));
    return check_findings(launch->tiling, (void *[]){findings}, (ew_block){0}, NULL);
}
