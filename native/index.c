#include "index.h"

#include <stdlib.h>
#include <string.h>

#include "blake2s.h"
#include "table.h"

typedef struct {
    void *items;
    uint32_t count, capacity;
} array;

typedef struct {
    /* Random, so that nobody can choose names that crowd one bucket. */
    uint64_t secret[2];
    array entries; /* eg_entry */
    /* Open addressing, at most half full. A bucket holds an entry's position + 1, or 0. */
    uint32_t *buckets;
    uint32_t bucket_mask;
} table;

struct eg_index {
    table names;
    table marks; /* what the rules tell the batch loop, which no checkpoint keeps */
    uint32_t first_slot, first_run;
    const eg_node *shelved;
    array effects;    /* eg_effect, from first_slot on */
    array running;    /* uint32_t: the slots of the running effects, in no order */
    array running_at; /* uint32_t, for each effect: where in `running` it is, if it is running */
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

static uint32_t first_bucket(const table *t, eg_name name) {
    uint64_t halves[2];
    memcpy(halves, &name, sizeof halves);
    uint64_t mixed = halves[0] * t->secret[0] + halves[1] * t->secret[1];
    return (uint32_t)((mixed ^ mixed >> 32) * t->secret[0] >> 32);
}

static uint32_t *bucket_for(const table *t, eg_name name) {
    const eg_entry *entries = t->entries.items;
    for (uint32_t at = first_bucket(t, name);; at++) {
        uint32_t *bucket = &t->buckets[at & t->bucket_mask];
        if (!*bucket || !memcmp(&entries[*bucket - 1].name, &name, sizeof name)) return bucket;
    }
}

static bool rehash(table *t, uint32_t size) {
    uint32_t *buckets = calloc(size, sizeof *buckets);
    if (!buckets) return false;
    free(t->buckets);
    t->buckets = buckets;
    t->bucket_mask = size - 1;
    const eg_entry *entries = t->entries.items;
    for (uint32_t i = 0; i < t->entries.count; i++) {
        uint32_t at = first_bucket(t, entries[i].name);
        while (buckets[at & t->bucket_mask]) at++;
        buckets[at & t->bucket_mask] = i + 1;
    }
    return true;
}

static bool start_table(table *t, const uint8_t *secret16) {
    memcpy(t->secret, secret16, sizeof t->secret);
    t->secret[0] |= 1;
    t->secret[1] |= 1;
    return rehash(t, FIRST_SIZE);
}

static bool reserve_names(table *t) {
    uint32_t size = t->bucket_mask + 1;
    return make_room(&t->entries, EG_RESERVED_NAMES, sizeof(eg_entry)) &&
           (t->entries.count + EG_RESERVED_NAMES <= size / 2 || rehash(t, size * 2));
}

static int64_t get(const table *t, eg_name name) {
    uint32_t position = *bucket_for(t, name);
    return position ? (int64_t)((const eg_entry *)t->entries.items)[position - 1].value : -1;
}

static void set(table *t, eg_name name, uint32_t value) {
    uint32_t *bucket = bucket_for(t, name);
    if (!*bucket) *bucket = ++t->entries.count;
    ((eg_entry *)t->entries.items)[*bucket - 1] = (eg_entry){name, value};
}

bool eg_reserve(eg_index *index) {
    return reserve_names(&index->names) && make_room(&index->effects, 1, sizeof(eg_effect)) &&
           make_room(&index->running, 1, sizeof(uint32_t)) &&
           make_room(&index->running_at, 1, sizeof(uint32_t));
}

eg_index *eg_new(const uint8_t *secret16, uint32_t first_slot, uint32_t first_run,
                 const eg_node *shelved) {
    eg_index *index = calloc(1, sizeof *index);
    if (!index) return NULL;
    index->first_slot = first_slot;
    index->first_run = first_run;
    index->shelved = shelved;
    if (start_table(&index->names, secret16) && start_table(&index->marks, secret16)) return index;
    eg_free(index);
    return NULL;
}

void eg_free(eg_index *index) {
    free(index->names.entries.items);
    free(index->names.buckets);
    free(index->marks.entries.items);
    free(index->marks.buckets);
    free(index->effects.items);
    free(index->running.items);
    free(index->running_at.items);
    free(index);
}

static bool is_mark(uint8_t space) {
    return space == SPACE_RUN || (space >= SPACE_OPEN_RUN && space <= SPACE_OPEN_ATTEMPT);
}

eg_name eg_name_of(uint8_t space, uint64_t scope, const uint8_t *text, size_t size) {
    eg_name name = {{(uint32_t)scope, (uint32_t)(scope >> 32), space}};
    uint8_t head[9];
    memcpy(head, &name, sizeof head);
    if (size || !is_mark(space)) blake2s(head, sizeof head, text, size, &name);
    return name;
}

int64_t eg_get(const eg_index *index, eg_name name) { return get(&index->names, name); }

void eg_set(eg_index *index, eg_name name, uint32_t value) { set(&index->names, name, value); }

bool eg_is_new(const eg_index *index, int64_t run, eg_name name) {
    return eg_get(index, name) < 0 &&
           (run >= index->first_run || !eg_may_be_shelved(index->shelved, (uint8_t *)&name));
}

void eg_store(eg_index *index, uint32_t slot, const eg_effect *effect) {
    eg_effect *effects = index->effects.items;
    uint32_t *running = index->running.items, *running_at = index->running_at.items;
    uint32_t at = slot - index->first_slot;
    bool is_new = at == index->effects.count;
    bool was_running = !is_new && effects[at].status == STATUS_RUNNING;
    if (is_new) index->running_at.count = ++index->effects.count;
    effects[at] = *effect;
    if (effect->status == STATUS_RUNNING && !was_running) {
        running_at[at] = index->running.count;
        running[index->running.count++] = slot;
    } else if (effect->status != STATUS_RUNNING && was_running) {
        uint32_t last = running[--index->running.count];
        running[running_at[at]] = last;
        running_at[last - index->first_slot] = running_at[at];
    }
}

int64_t eg_find(const eg_index *index, uint8_t space, uint64_t scope, const uint8_t *text,
                size_t size) {
    return get(is_mark(space) ? &index->marks : &index->names, eg_name_of(space, scope, text, size));
}

bool eg_bind(eg_index *index, uint8_t space, uint64_t scope, const uint8_t *text, size_t size,
             uint32_t value) {
    table *t = is_mark(space) ? &index->marks : &index->names;
    if (!reserve_names(t)) return false;
    set(t, eg_name_of(space, scope, text, size), value);
    return true;
}

bool eg_write(eg_index *index, uint32_t slot, const void *effect) {
    if (slot < index->first_slot || slot > eg_count(index) || !eg_reserve(index)) return false;
    eg_effect aligned;
    memcpy(&aligned, effect, sizeof aligned);
    eg_store(index, slot, &aligned);
    return true;
}

const eg_effect *eg_read(const eg_index *index, uint32_t slot) {
    if (slot < index->first_slot || slot >= eg_count(index)) return NULL;
    return (const eg_effect *)index->effects.items + (slot - index->first_slot);
}

uint32_t eg_count(const eg_index *index) { return index->first_slot + index->effects.count; }

uint32_t eg_running_count(const eg_index *index) { return index->running.count; }

const uint32_t *eg_running(const eg_index *index) { return index->running.items; }

size_t eg_running_among(const eg_index *index, uint32_t *slots, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const eg_effect *effect = eg_read(index, slots[i]);
        if (effect && effect->status == STATUS_RUNNING) slots[kept++] = slots[i];
    }
    return kept;
}

uint32_t eg_name_count(const eg_index *index) { return index->names.entries.count; }

const void *eg_names(const eg_index *index) { return index->names.entries.items; }
