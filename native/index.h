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

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Checkpoints are little-endian. The package works without its C path."
#endif

/* A name is kept as its 128-bit BLAKE2s, so it costs the same whatever its length. */
typedef struct {
    uint32_t words[4];
} eg_name;

typedef struct {
    eg_name name;
    uint32_t value;
} eg_entry;

eg_name eg_name_of(uint8_t space, uint64_t scope, const uint8_t *text, size_t size);
/* These two are for the spaces that a checkpoint keeps. */
int64_t eg_get(const eg_index *index, eg_name name);
/* `run` is the name's scope, or -1 if it has none. */
bool eg_is_new(const eg_index *index, int64_t run, eg_name name);

/* After eg_reserve succeeds, one effect and EG_RESERVED_NAMES names can be added without failing. */
enum { EG_RESERVED_NAMES = 3 };
bool eg_reserve(eg_index *index);
void eg_set(eg_index *index, eg_name name, uint32_t value);
void eg_store(eg_index *index, uint32_t slot, const eg_effect *effect);

#endif
