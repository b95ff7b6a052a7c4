/* Cutting a row of any width and broadcast into the panels that panel.h describes. */
#include "backends/cpu/kernels/panel.h"

/* A half panel has a spread only for one b. */
static int32_t spread_of(const panel *p) {
    int32_t spread = 1;
    while (spread < EW_PANEL && p->b[spread] == p->b[0]) spread++;
    if (EW_PANEL % spread ||
        p->count != (p->count == EW_HALF_PANEL && spread == EW_PANEL ? EW_HALF_PANEL : EW_PANEL))
        return 0;
    for (int32_t j = 0; j < p->count; j++)
        if (p->out[j] - p->out[0] != j * LANES || p->a[j] - p->a[0] != j * LANES ||
            p->b[j] - p->b[0] != j / spread)
            return 0;
    return spread;
}

bool next_panel(panel_cursor *cursor, int most, panel *p) {
    const ew_broadcast *shape = cursor->broadcast;
    int32_t a_step = shape->strides[0][shape->rank - 1],
            b_step = shape->strides[1][shape->rank - 1];
    int32_t count = 0;
    for (; count < most && cursor->run < cursor->runs; count++) {
        int32_t at = (int32_t)ew_max(ew_min(cursor->at, cursor->length - LANES), 0);
        p->out[count] = cursor->run * cursor->length + at;
        p->a[count] = ew_broadcast_start(shape, 0, cursor->run) + at * a_step;
        p->b[count] = ew_broadcast_start(shape, 1, cursor->run) + at * b_step;
        bool ends_run = cursor->length - cursor->at <= LANES;
        cursor->run += ends_run;
        cursor->at = ends_run ? 0 : cursor->at + LANES;
    }
    if (count == 0) return false;
    for (int j = count; j < EW_PANEL; j++) {
        p->out[j] = p->out[count - 1];
        p->a[j] = p->a[count - 1];
        p->b[j] = p->b[count - 1];
    }
    p->count = count;
    p->spread = spread_of(p);
    return true;
}
