#include "index.h"

#include <stdlib.h>
#include <string.h>

#include "siphash.h"
#include "table.h"

typedef struct {
    eg_name name;
    uint32_t value;
} entry;

typedef struct {
    void *items;
    uint32_t count, capacity;
} array;

struct eg_index {
    uint64_t secret[2];
    array entries; /* entry */
    /* Open addressing, at most half full. A bucket holds an entry's position + 1, or 0. */
    uint32_t *buckets;
    uint32_t bucket_mask;
    array effects;    /* eg_effect, by slot */
    array running;    /* uint32_t: the slots of the running effects, in no order */
    array running_at; /* uint32_t, by slot: where in `running` it is, if it is running */
};

enum { FIRST_SIZE = 64, MAX_ITEMS = 1 << 30 };

/* Growth is by an eighth, since memory per effect matters more here than the cost of realloc. */
static bool make_room(array *a, uint32_t more, size_t item_size) {
    if (a->capacity - a->count >= more) return true;
    uint32_t capacity = a->capacity + a->capacity / 8 + FIRST_SIZE;
    if (capacity > MAX_ITEMS || capacity > SIZE_MAX / item_size) return false;
    void *items = realloc(a->items, capacity * item_size);
    if (!items) return false;
    a->items = items;
    a->capacity = capacity;
    return true;
}

static uint32_t *bucket_for(const eg_index *index, eg_name name) {
    const entry *entries = index->entries.items;
    for (uint32_t at = name.words[0];; at++) {
        uint32_t *bucket = &index->buckets[at & index->bucket_mask];
        if (!*bucket || !memcmp(&entries[*bucket - 1].name, &name, sizeof name)) return bucket;
    }
}

static bool rehash(eg_index *index, uint32_t size) {
    uint32_t *buckets = calloc(size, sizeof *buckets);
    if (!buckets) return false;
    free(index->buckets);
    index->buckets = buckets;
    index->bucket_mask = size - 1;
    const entry *entries = index->entries.items;
    for (uint32_t i = 0; i < index->entries.count; i++) {
        uint32_t at = entries[i].name.words[0];
        while (buckets[at & index->bucket_mask]) at++;
        buckets[at & index->bucket_mask] = i + 1;
    }
    return true;
}

bool eg_reserve(eg_index *index) {
    uint32_t size = index->bucket_mask + 1;
    return make_room(&index->entries, EG_RESERVED_NAMES, sizeof(entry)) &&
           make_room(&index->effects, 1, sizeof(eg_effect)) &&
           make_room(&index->running, 1, sizeof(uint32_t)) &&
           make_room(&index->running_at, 1, sizeof(uint32_t)) &&
           (index->entries.count + EG_RESERVED_NAMES <= size / 2 || rehash(index, size * 2));
}

eg_index *eg_new(const uint8_t *secret16) {
    eg_index *index = calloc(1, sizeof *index);
    if (!index || !rehash(index, FIRST_SIZE)) {
        free(index);
        return NULL;
    }
    index->secret[0] = little_endian(secret16, 8);
    index->secret[1] = little_endian(secret16 + 8, 8);
    return index;
}

void eg_free(eg_index *index) {
    free(index->entries.items);
    free(index->buckets);
    free(index->effects.items);
    free(index->running.items);
    free(index->running_at.items);
    free(index);
}

eg_name eg_name_of(const eg_index *index, uint8_t space, uint64_t scope, const uint8_t *text,
                   size_t size) {
    uint64_t hash[2];
    eg_name name;
    siphash(index->secret, space, scope, text, size, hash);
    memcpy(&name, hash, sizeof name);
    return name;
}

int64_t eg_get(const eg_index *index, eg_name name) {
    uint32_t position = *bucket_for(index, name);
    return position ? (int64_t)((const entry *)index->entries.items)[position - 1].value : -1;
}

void eg_set(eg_index *index, eg_name name, uint32_t value) {
    uint32_t *bucket = bucket_for(index, name);
    if (!*bucket) *bucket = ++index->entries.count;
    ((entry *)index->entries.items)[*bucket - 1] = (entry){name, value};
}

void eg_store(eg_index *index, uint32_t slot, const eg_effect *effect) {
    eg_effect *effects = index->effects.items;
    uint32_t *running = index->running.items, *running_at = index->running_at.items;
    bool is_new = slot == index->effects.count;
    bool was_running = !is_new && effects[slot].status == STATUS_RUNNING;
    if (is_new) index->running_at.count = ++index->effects.count;
    effects[slot] = *effect;
    if (effect->status == STATUS_RUNNING && !was_running) {
        running_at[slot] = index->running.count;
        running[index->running.count++] = slot;
    } else if (effect->status != STATUS_RUNNING && was_running) {
        uint32_t last = running[--index->running.count];
        running[running_at[slot]] = last;
        running_at[last] = running_at[slot];
    }
}

int64_t eg_find(const eg_index *index, uint8_t space, uint64_t scope, const uint8_t *text,
                size_t size) {
    return eg_get(index, eg_name_of(index, space, scope, text, size));
}

bool eg_bind(eg_index *index, uint8_t space, uint64_t scope, const uint8_t *text, size_t size,
             uint32_t value) {
    if (!eg_reserve(index)) return false;
    eg_set(index, eg_name_of(index, space, scope, text, size), value);
    return true;
}

bool eg_write(eg_index *index, uint32_t slot, const void *effect) {
    if (slot > index->effects.count || !eg_reserve(index)) return false;
    eg_effect aligned;
    memcpy(&aligned, effect, sizeof aligned);
    eg_store(index, slot, &aligned);
    return true;
}

const eg_effect *eg_read(const eg_index *index, uint32_t slot) {
    return slot < index->effects.count ? (const eg_effect *)index->effects.items + slot : NULL;
}

uint32_t eg_count(const eg_index *index) { return index->effects.count; }

uint32_t eg_running_count(const eg_index *index) { return index->running.count; }

const uint32_t *eg_running(const eg_index *index) { return index->running.items; }
