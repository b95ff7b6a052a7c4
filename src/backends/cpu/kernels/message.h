/* Forming one edge's message over a panel, for SpMM and SDDMM alike. */
#ifndef EW_CPU_MESSAGE_H
#define EW_CPU_MESSAGE_H

#include "backends/cpu/kernels/panel.h"

typedef struct form {
    int count, spread; /* as in a panel */
    bool masked;       /* the vectors are not whole */
    int fewest,
        most; /* if not 0, bounds on a partial vector's lanes that decide how it is loaded */
    ew_op op;
    bool one_a, one_b; /* the operand has one element for a whole run */
    bool general;      /* operands may be looked up by row, and there may be a select */
    ew_reduce reduce;  /* sum stands for mean too */
    bool winners;
} form;

INLINE int lanes_of(const ew_broadcast *broadcast) {
    return (int)ew_min(broadcast->shape[broadcast->rank - 1], LANES);
}

INLINE form general_form(const ew_message_problem *p, int count) {
    int last = p->broadcast.rank - 1;
    return (form){.count = count,
                  .masked = lanes_of(&p->broadcast) < LANES,
                  .op = p->op,
                  .one_a = p->broadcast.strides[0][last] == 0,
                  .one_b = p->broadcast.strides[1][last] == 0,
                  .general = true};
}

/* Broadcast for a problem with no b, in which panels find their spread. */
INLINE ew_broadcast panel_shape(const ew_message_problem *p) {
    ew_broadcast shape = p->broadcast;
    if (p->op == EW_OP_COPY_LHS) shape.strides[1][0] = 0;
    return shape;
}

INLINE vec load_vector(const elem *at, bool masked, tail lanes) {
    return masked ? vec_load_tail(at, lanes) : vec_load(at);
}

INLINE void load_operand(vec *v, const elem *row, const int32_t *offsets, form f, bool one,
                         tail lanes) {
    if (one) {
        UNROLL
        for (int j = 0; j < f.count; j++) v[j] = vec_splat(elem_load(row + offsets[j]));
    } else if (f.masked) {
        UNROLL
        for (int j = 0; j < f.count; j++) v[j] = vec_load_tail(row + offsets[j], lanes);
    } else {
        UNROLL
        for (int j = 0; j < f.count; j++) v[j] = vec_load(row + offsets[j]);
    }
}

/* `select` is the edge's row of winners, or NULL. */
INLINE void form_message(vec *m, form f, const panel *p, tail lanes, const elem *a, const elem *b,
                         const int32_t *select, int64_t edge) {
    load_operand(m, a, p->a, f, f.one_a, lanes);
    if (f.op != EW_OP_COPY_LHS) {
        vec other[EW_PANEL];
        load_operand(other, b, p->b, f, f.one_b, lanes);
        if (f.op == EW_OP_ADD) {
            UNROLL
            for (int j = 0; j < f.count; j++) m[j] += other[j];
        } else if (f.op == EW_OP_SUB) {
            UNROLL
            for (int j = 0; j < f.count; j++) m[j] -= other[j];
        } else if (f.op == EW_OP_DIV) {
            UNROLL
            for (int j = 0; j < f.count; j++) m[j] /= other[j];
        } else {
            UNROLL
            for (int j = 0; j < f.count; j++) m[j] *= other[j];
        }
    }
    if (!select) return;
    UNROLL
    for (int j = 0; j < f.count; j++) {
        const int32_t *at = select + p->out[j];
        ivec winners = f.masked ? ids_load(at, lanes.count) : ids_load(at, LANES);
        m[j] = vec_keep(winners == (lane_int)edge, m[j]);
    }
}

INLINE void store_panel(elem *row, const vec *v, form f, const panel *p, int lanes, bool stream) {
    row += origin(p->out, f.spread);
    if (f.masked) {
        UNROLL
        for (int j = 0; j < f.count; j++) vec_store_tail(row + p->out[j], v[j], lanes);
    } else if (stream) {
        UNROLL
        for (int j = 0; j < f.count; j++)
            if (f.spread || j < p->count)
                vec_stream(row + vector_offset(p->out, f.spread, j), v[j]);
    } else {
        UNROLL
        for (int j = 0; j < f.count; j++) vec_store(row + vector_offset(p->out, f.spread, j), v[j]);
    }
}

#endif
