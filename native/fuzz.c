/* A libFuzzer target for one of the batch loop's decoders: -DTAG=0 is submit's, -DTAG=1 report's.
 * The input is that command's fields, then any further commands. Not part of the package. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "index.h"
#include "table.h"

enum { LIMIT = 256, VERDICT_SIZE = 10 };

/* The state that verification/fuzz.py builds with real commands, to replay what is found here. */
static eg_index *prelude(void) {
    const uint8_t *a = (const uint8_t *)"a";
    eg_index *index = eg_new((const uint8_t *)"a secret of 16 b", 0, 0, NULL);
    eg_effect running = {.attempt = 1, .permits = 1, .status = STATUS_RUNNING};
    assert(eg_bind(index, SPACE_RUN, 0, a, 1, 0) && eg_bind(index, SPACE_OPEN_RUN, 0, a, 0, 1) &&
           eg_bind(index, SPACE_PLAIN_TREE, 0, a, 0, 1) &&
           eg_bind(index, SPACE_OPEN_ATTEMPT, 1, a, 0, 1) &&
           eg_bind(index, SPACE_EFFECT, 0, a, 1, 0) && eg_write(index, 0, &running));
    return index;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    eg_index *index = prelude();
    /* Of exactly the right sizes, so that the sanitizer sees one byte too many. */
    uint8_t *commands = malloc(size + 2), *verdicts = malloc(LIMIT * VERDICT_SIZE);
    commands[0] = 0x92;
    commands[1] = TAG;
    memcpy(commands + 2, data, size);

    eg_cursor cursor = {.is_paid = size % 2};
    size_t done = eg_run(index, commands, size + 2, &cursor, 3, LIMIT, verdicts);
    size_t offset = cursor.offset;

    assert(cursor.charges_end <= size + 2 && (!cursor.charges_end || offset < cursor.charges_start));
    assert(done <= LIMIT && offset <= size + 2 && (done == 0) == (offset == 0));
    uint32_t released = 0;
    for (size_t i = 0; i < done; i++) released += verdicts[i * VERDICT_SIZE] == CODE_RELEASED;
    assert(eg_count(index) == 1 + released);
    assert(eg_running_count(index) == 1 + released - (done - released));
    for (uint32_t i = 0; i < eg_running_count(index); i++)
        assert(eg_read(index, eg_running(index)[i])->status == STATUS_RUNNING);

    free(commands);
    free(verdicts);
    eg_free(index);
    return 0;
}
