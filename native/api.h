/* What Python calls. cffi reads this file too, so it holds declarations only. */

typedef struct eg_index eg_index;

/* effectgate.core.index.Effect, as effectgate.journal.native packs it. */
typedef struct {
    uint8_t proposed[32];
    uint64_t submitted_at, result_at, attempt, ticket;
    uint32_t run, permits;
    uint8_t business, ordered, kind, status, outcome, unused[3];
} eg_effect;

/* With no `words`, it rules nothing out. Otherwise they are 8 * (blocks + 1), to align them. */
typedef struct {
    uint64_t *words;
    uint32_t blocks;
} eg_sieve;

/* A node of a checkpoint's trie of names, with a sieve for each of its segments. */
typedef struct eg_node {
    struct eg_node *children[8];
    eg_sieve *sieves;
    uint32_t count;
} eg_node;

/* An index of what came after a checkpoint, which has the first slots and runs, and the names under
 * `shelved`. That has to outlive it. */
eg_index *eg_new(const uint8_t *secret16, uint32_t first_slot, uint32_t first_run,
                 const eg_node *shelved);
void eg_free(eg_index *index);

/* -1 when the name is not bound. */
int64_t eg_find(const eg_index *index, uint8_t space, uint64_t scope, const uint8_t *text,
                size_t size);
/* These two return false, having changed nothing, when memory runs out. */
bool eg_bind(eg_index *index, uint8_t space, uint64_t scope, const uint8_t *text, size_t size,
             uint32_t value);
bool eg_write(eg_index *index, uint32_t slot, const void *effect);
/* NULL for a slot that it does not have. The pointer lasts until the next change. */
const eg_effect *eg_read(const eg_index *index, uint32_t slot);
uint32_t eg_count(const eg_index *index);
uint32_t eg_running_count(const eg_index *index);
const uint32_t *eg_running(const eg_index *index);
/* Moves the running ones to the front, and returns how many they are. */
size_t eg_running_among(const eg_index *index, uint32_t *slots, size_t count);
/* The names that a checkpoint keeps, 20 bytes each. The pointer lasts until the next change. */
uint32_t eg_name_count(const eg_index *index);
const void *eg_names(const eg_index *index);

/* Sorts names in place, and keeps the first of each. Returns how many, or -1 for lack of memory. */
int64_t eg_sort(void *packed, uint32_t count, uint8_t shared_bits);
void eg_fill(const eg_sieve *sieve, const uint8_t *fingerprints, size_t count);
bool eg_may_hold(const eg_sieve *sieve, uint32_t fingerprint);
bool eg_may_be_shelved(const eg_node *node, const uint8_t *name16);

/* How far the loop has come. If it stopped at a submit that is plain but for its charges,
 * `charges_end` is not 0. The rules may then pay for it, and go on with `is_paid`. */
typedef struct {
    size_t offset, charges_start, charges_end;
    uint32_t run;
    bool is_paid;
} eg_cursor;

/* Applies packed commands from the cursor on, the first being record number `record`, and writes
 * one verdict for each. Stops after `limit`, or before the first command that is not plain.
 * Returns how many it applied, and leaves the cursor at the next. */
size_t eg_run(eg_index *index, const uint8_t *commands, size_t size, eg_cursor *cursor,
              uint64_t record, size_t limit, uint8_t *verdicts);
