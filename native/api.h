/* What Python calls. cffi reads this file too, so it holds declarations only. */

typedef struct eg_index eg_index;

/* effectgate.core.index.Effect, as effectgate.journal.native packs it. */
typedef struct {
    uint8_t proposed[32];
    uint64_t submitted_at, result_at, attempt, ticket;
    uint32_t run, permits;
    uint8_t business, ordered, kind, status, outcome;
} eg_effect;

eg_index *eg_new(const uint8_t *secret16);
void eg_free(eg_index *index);

/* -1 when the name is not bound. */
int64_t eg_find(const eg_index *index, uint8_t space, uint64_t scope, const uint8_t *text,
                size_t size);
/* These two return false, having changed nothing, when memory runs out. */
bool eg_bind(eg_index *index, uint8_t space, uint64_t scope, const uint8_t *text, size_t size,
             uint32_t value);
bool eg_write(eg_index *index, uint32_t slot, const void *effect);
/* NULL past the end. The pointer lasts until the next change. */
const eg_effect *eg_read(const eg_index *index, uint32_t slot);
uint32_t eg_count(const eg_index *index);
uint32_t eg_running_count(const eg_index *index);
const uint32_t *eg_running(const eg_index *index);

/* Applies packed commands from *offset on, the first being record number `record`, and writes
 * one verdict for each. Stops after `limit`, or before the first command that is not plain.
 * Returns how many it applied, and leaves *offset at the next. */
size_t eg_run(eg_index *index, const uint8_t *commands, size_t size, size_t *offset,
              uint64_t record, size_t limit, uint8_t *verdicts);
