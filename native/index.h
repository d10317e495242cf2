/* The effect index: the C implementation of effectgate.core.index.Index. */
#ifndef EFFECTGATE_INDEX_H
#define EFFECTGATE_INDEX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "api.h"

/* The spaces of effectgate.core.index. */
enum {
    SPACE_RUN,
    SPACE_EFFECT,
    SPACE_OWNER,
    SPACE_ALIKE,
    SPACE_OPEN_RUN,
    SPACE_PLAIN_TREE,
    SPACE_OPEN_ATTEMPT,
};

/* A name is kept as its 128-bit SipHash under the index's secret key. So a name costs the same
 * whatever its length, and nobody can choose names that collide or that crowd one bucket. */
typedef struct {
    uint32_t words[4];
} eg_name;

eg_name eg_name_of(const eg_index *index, uint8_t space, uint64_t scope, const uint8_t *text,
                   size_t size);
int64_t eg_get(const eg_index *index, eg_name name);

/* After eg_reserve succeeds, one effect and EG_RESERVED_NAMES names can be added without failing. */
enum { EG_RESERVED_NAMES = 3 };
bool eg_reserve(eg_index *index);
void eg_set(eg_index *index, eg_name name, uint32_t value);
void eg_store(eg_index *index, uint32_t slot, const eg_effect *effect);

#endif
