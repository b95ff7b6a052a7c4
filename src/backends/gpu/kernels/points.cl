/* The index of a neighbour search: a tree of boxes for each part, over its points in Morton order.
 *
 * The order is that of the coordinates' ranks, so an outlier or a crowd does not spoil it. A node
 * is a range of tiles, and is cut in the middle. Small parts are not sorted, and then have no
 * boxes. */
#define REALS(arg) ((GLOBAL real *)args[arg])
#define INTS(arg) ((GLOBAL int32_t *)args[arg])
#define NO_ID 0x7fffffff

typedef struct node {
    int32_t begin, end; /* tiles */
} node;

DEVICE int32_t middle_of(node n) { return n.begin + (n.end - n.begin + 1) / 2; }

DEVICE node child_of(node n, bool second) {
    node child = {second ? middle_of(n) : n.begin, second ? n.end : middle_of(n)};
    return child;
}

/* Leaves have the even numbers, and between each two lies the node that parts them. */
DEVICE int64_t number_of(node n) {
    return n.end - n.begin == 1 ? 2 * (int64_t)n.begin : 2 * (int64_t)middle_of(n) - 1;
}

/* Its lowest corner, its highest, and its least id. */
DEVICE GLOBAL real *box_of(arguments args, node n) {
    return REALS(EW_SEARCH_BOXES) + number_of(n) * EW_BOX_FIELDS;
}

DEVICE int32_t first_point(arguments args, int32_t side, int32_t part) {
    return READ(INTS(EW_SEARCH_BOUNDS + side) + part);
}

DEVICE int32_t points_in(arguments args, int32_t side, int32_t part) {
    return first_point(args, side, part + 1) - first_point(args, side, part);
}

DEVICE node root_of(arguments args, int32_t side, int32_t part) {
    int32_t first = first_point(args, side, part) / EW_TILE + part;
    node root = {first, first + (points_in(args, side, part) + EW_TILE - 1) / EW_TILE};
    return root;
}

/* The last part that starts at or before that point, or tile. */
DEVICE int32_t part_at(const tiling *t, arguments args, int64_t place, bool tile) {
    int32_t low = 0, high = t->parts;
    while (high - low > 1) {
        int32_t middle = low + (high - low) / 2, first = first_point(args, t->side, middle);
        if ((tile ? first / EW_TILE + middle : first) <= place)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* A slot's first coordinate. The next ones follow EW_TILE apart. */
DEVICE GLOBAL real *slot_in(const tiling *t, arguments args, int32_t side, int64_t slot) {
    return REALS(EW_SEARCH_TILES + side) + slot / EW_TILE * t->rows * EW_TILE + slot % EW_TILE;
}

DEVICE GLOBAL const real *lattice_of(const tiling *t, arguments args, int32_t part) {
    return REALS(EW_SEARCH_LATTICES) + part * t->lattice_stride;
}

/* Component `d` of so many of each of three vectors. */
DEVICE real combine(const real *counts, GLOBAL const real *vectors, int32_t d) {
    return counts[0] * vectors[d] + counts[1] * vectors[3 + d] + counts[2] * vectors[6 + d];
}

/* To the nearest point of a box that is moved by `shift`, or the farthest. */
DEVICE real box_distance(GLOBAL const real *box, const real *at, const real *shift, bool farthest) {
    real sum = 0;
    UNROLL
    for (int32_t d = 0; d < 3; d++) {
        real low = box[d] - at[d] + shift[d], high = box[3 + d] - at[d] + shift[d];
        real gap = farthest ? fmax(-low, high) : fmax(fmax(low, -high), (real)0);
        sum += gap * gap;
    }
    return sum;
}
