/* From a user's cell to the table that a search reads. */
#ifndef EW_SPATIAL_LATTICE_H
#define EW_SPATIAL_LATTICE_H

#include "launch/search.h"

/* Bit a of `periodic` says whether row a of `cell` counts. `images` gets the number within reach.
 */
ew_status ew_lattice_describe(const double cell[9], unsigned periodic, double cutoff,
                              double table[EW_LATTICE_FIELDS], int64_t *images);

#endif
