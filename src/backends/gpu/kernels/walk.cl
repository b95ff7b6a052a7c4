/* Sharing rows among groups of lanes.
 *
 * A team is cut into groups of LANES x EDGE_LANES lanes. The lanes lie across the features, and the
 * edge_lanes take the row's edges in turn; both follow from the width alone, so a row's bits depend
 * on no other row's edges. A wide row is several *parts*, with a group for each.
 *
 *   ROWS    a unit is a row, which is done whole unless it is a hub
 *   PIECES  a unit is a piece of a hub, counted from the hub's start; its state goes to workspace
 *   FOLD    combines each EW_GPU_FAN_IN states into the first of them, for very long hubs
 *   MERGE   combines a hub's remaining states, and finishes it
 *   SPREAD  the same, by every piece, for a result that is per edge
 *
 * No list of hubs is stored. Each window of PIECE positions has two units, for at most two
 * pieces start in it: one of the row that it opens in, and the first of the row that it closes in.
 */
#define PIECES_IN(positions) ((positions) >> t->walk.piece_bits)
#define PIECE (1 << t->walk.piece_bits)

typedef struct place {
    bool active;
    int32_t row, first, degree;
    int32_t begin, count; /* the positions to walk */
    int32_t piece, lane, edge_lane;
    int64_t unit, part;
} place;

DEVICE place place_in_team(team me, const tiling *t) {
    int32_t group = LANES * EDGE_LANES;
    int64_t item = me.index * (EW_TEAM / group) + me.lane / group;
    place p = {false,
               0,
               0,
               0,
               0,
               0,
               0,
               me.lane % LANES,
               me.lane % group / LANES,
               quotient(item, t->walk.parts),
               0};
    p.part = item - p.unit * t->walk.parts;
    p.active = p.unit < t->walk.units;
    return p;
}

/* The last row whose offset is at most `position`. */
DEVICE int32_t row_at(const tiling *t, arguments args, int64_t position) {
    int32_t low = 0, high = t->walk.rows;
    while (high - low > 1) {
        int32_t middle = low + (high - low) / 2;
        if (READ(IDS(EW_ROWS_OFFSETS) + middle) <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}

DEVICE place locate(team me, const tiling *t, arguments args) {
    place p = place_in_team(me, t);
    if (!p.active) return p;
    int32_t phase = t->walk.phase;
    int64_t window = p.unit / 2 * PIECE;
    p.row = phase == EW_PHASE_ROWS
                ? (int32_t)p.unit
                : row_at(t, args, p.unit % 2 ? lesser(window + PIECE, t->walk.edges) - 1 : window);
    p.first = READ(IDS(EW_ROWS_OFFSETS) + p.row);
    p.degree = READ(IDS(EW_ROWS_OFFSETS) + p.row + 1) - p.first;
    p.active = (phase == EW_PHASE_ROWS) == (p.degree <= PIECE);
    if (phase != EW_PHASE_ROWS) {
        p.piece = p.unit % 2 ? 0 : (int32_t)PIECES_IN(window - p.first + PIECE - 1);
        p.active =
            p.active && (p.unit % 2 ? p.first > window : (int64_t)p.piece * PIECE < p.degree);
        if (phase == EW_PHASE_FOLD)
            p.active =
                p.active && p.piece % (t->walk.stride * EW_GPU_FAN_IN) == 0 && p.edge_lane == 0;
        if (phase == EW_PHASE_MERGE) p.active = p.active && p.piece == 0;
    }
    if (!p.active || phase == EW_PHASE_FOLD || phase == EW_PHASE_MERGE) return p;
    p.begin = p.first + p.piece * PIECE;
    p.count = (int32_t)lesser(p.degree - p.piece * PIECE, PIECE);
    return p;
}

/* An edge's id and ends. Arrays that are absent count up from 0. */
typedef struct edge {
    int32_t row, column, id;
} edge;

DEVICE int32_t id_at(const tiling *t, arguments args, int32_t arg, int32_t i) {
    return HAS(arg) ? READ(IDS(arg) + i) : i;
}

DEVICE edge edge_at(const tiling *t, arguments args, int32_t row, int32_t position) {
    edge e = {id_at(t, args, EW_ROWS_ROW_IDS, row), id_at(t, args, EW_ROWS_COLUMNS, position),
              id_at(t, args, EW_ROWS_EDGE_IDS, position)};
    return e;
}

/* Step `k` of a walk. Past the end it is the last edge again (or for an empty row, any), so that
 * loads need no branch. */
DEVICE edge edge_of(const tiling *t, arguments args, place p, int32_t k) {
    return edge_at(t, args, p.row, p.count ? p.begin + (k < p.count ? k : p.count - 1) : 0);
}
