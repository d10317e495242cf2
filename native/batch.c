/* The batch loop. It applies a command only where the index alone gives every fact, asks the
 * generated tables what to do, and leaves any answer that needs more bookkeeping to Python. */
#include <string.h>

#include "index.h"
#include "reader.h"
#include "table.h"

/* As in effectgate.journal.records and effectgate.core.commands. */
enum { TAG_SUBMIT = 0, TAG_REPORT = 1, SUBMIT_FIELDS = 14, REPORT_FIELDS = 6, VERDICT_SIZE = 10 };
enum { ALL_SUBMIT_FIELDS = 18, CHARGE_FIELDS = 6, MAX_CHARGES = 15 };

static void write_verdict(uint8_t *out, uint8_t code, uint32_t number, uint32_t subject) {
    out[0] = code;
    out[1] = REASON_NONE;
    for (int i = 0; i < 4; i++) {
        out[2 + i] = (uint8_t)(number >> 8 * i);
        out[6 + i] = (uint8_t)(subject >> 8 * i);
    }
}

static eg_name name_of(uint8_t space, int64_t scope, span text) {
    return eg_name_of(space, (uint64_t)scope, text.bytes, text.size);
}

static int64_t mark(const eg_index *index, uint8_t space, uint64_t scope) {
    return eg_find(index, space, scope, NULL, 0);
}

/* The fields after `seen`, with no premise and no claim. Returns the charges, if there are any. */
static span read_terms(reader *r) {
    expect(r, PACK_ARRAY);
    expect(r, PACK_NIL);
    span charges = {r->at, 0};
    uint8_t count = (uint8_t)(read_byte(r) - PACK_ARRAY);
    require(r, count <= MAX_CHARGES);
    for (uint8_t i = 0; i < count && r->ok; i++) {
        expect(r, PACK_ARRAY + CHARGE_FIELDS);
        read_text(r);
        read_word(r, GAUGE_FROZEN);
        read_bool(r);
        for (int number = 0; number < 3; number++) read_number(r);
        charges.size = (size_t)(r->at - charges.bytes);
    }
    read_number(r); /* how long a hold would last */
    return charges;
}

static bool submit(eg_index *index, reader *r, uint64_t record, uint8_t *verdict, eg_cursor *cursor,
                   const uint8_t *commands) {
    uint8_t form = read_byte(r);
    require(r, form == PACK_ARRAY + SUBMIT_FIELDS ||
                   (form == PACK_ARRAY_16 && read_big_endian(r, 2) == ALL_SUBMIT_FIELDS));
    span run_id = read_text(r);
    span key = read_text(r);
    read_text(r); /* tool */
    span call = read_bytes(r);
    eg_effect effect = {.submitted_at = record, .permits = 1, .status = STATUS_RUNNING};
    effect.attempt = read_number(r);
    effect.ticket = read_number(r);
    effect.kind = read_word(r, KIND_READ);
    uint8_t ruling = read_word(r, RULING_DENY);
    bool take = read_bool(r);
    effect.business = read_bool(r);
    effect.ordered = !read_bool(r) && effect.kind != KIND_READ;
    expect(r, PACK_NIL);   /* no group */
    expect(r, PACK_NIL);   /* no parent */
    expect(r, PACK_ARRAY); /* nothing seen */
    span charges = form == PACK_ARRAY_16 ? read_terms(r) : (span){NULL, 0};
    if (!r->ok || call.size != sizeof effect.proposed) return false;

    int64_t run = eg_find(index, SPACE_RUN, 0, run_id.bytes, run_id.size);
    if (run < 0) return false;
    int64_t root = mark(index, SPACE_OPEN_RUN, (uint64_t)run) - 1;
    if (root < 0 || mark(index, SPACE_PLAIN_TREE, (uint64_t)root) != 1 ||
        mark(index, SPACE_OPEN_ATTEMPT, effect.attempt) != 1)
        return false;

    eg_name names[EG_RESERVED_NAMES];
    size_t count = 0;
    names[count++] = name_of(SPACE_EFFECT, run, key);
    if (!eg_is_new(index, run, names[0])) return false;
    if (effect.business && !eg_is_new(index, -1, names[count++] = name_of(SPACE_OWNER, 0, key)))
        return false;
    if (effect.kind == KIND_ONCE &&
        !eg_is_new(index, root, names[count++] = name_of(SPACE_ALIKE, root, call)))
        return false;

    /* The key is free, nothing is fenced, and there is no hold, group or identical call. */
    if (RECALL[FOUND_FREE][false][FENCE_NONE] != RECALL_PROCEED ||
        JUDGE[ruling][false][false][false][false] != JUDGE_PROCEED ||
        SCHEDULE[effect.kind][false][false][take] != SCHEDULE_RELEASE || !eg_reserve(index))
        return false;

    if (charges.size && !cursor->is_paid) {
        cursor->charges_start = (size_t)(charges.bytes - commands);
        cursor->charges_end = cursor->charges_start + charges.size;
        cursor->run = (uint32_t)run;
        return false;
    }

    uint32_t slot = eg_count(index);
    effect.run = (uint32_t)run;
    memcpy(effect.proposed, call.bytes, call.size);
    eg_store(index, slot, &effect);
    for (size_t i = 0; i < count; i++) eg_set(index, names[i], slot);
    write_verdict(verdict, CODE_RELEASED, effect.permits, slot);
    return true;
}

static bool report(eg_index *index, reader *r, uint64_t record, uint8_t *verdict) {
    expect(r, PACK_ARRAY + REPORT_FIELDS);
    span run_id = read_text(r);
    span key = read_text(r);
    uint64_t permit = read_number(r);
    uint8_t outcome = read_word(r, OUTCOME_DID_NOT_HAPPEN);
    read_bytes(r);       /* the value's digest */
    expect(r, PACK_NIL); /* not by a person */
    if (!r->ok) return false;

    int64_t run = eg_find(index, SPACE_RUN, 0, run_id.bytes, run_id.size);
    int64_t slot = run < 0 ? -1 : eg_get(index, name_of(SPACE_EFFECT, run, key));
    const eg_effect *found = slot < 0 ? NULL : eg_read(index, (uint32_t)slot);
    if (!found || found->status != STATUS_RUNNING || found->permits != permit) return false;

    eg_effect effect = *found;
    effect.status = SETTLE[PHASE_RUNNING][outcome][effect.kind];
    if (effect.status != STATUS_DONE && effect.status != STATUS_FAILED &&
        effect.status != STATUS_REPEATABLE)
        return false;
    effect.outcome = outcome;
    effect.result_at = record;
    eg_store(index, (uint32_t)slot, &effect);
    write_verdict(verdict, CODE_OK, 0, (uint32_t)slot);
    return true;
}

size_t eg_run(eg_index *index, const uint8_t *commands, size_t size, eg_cursor *cursor,
              uint64_t record, size_t limit, uint8_t *verdicts) {
    size_t done = 0;
    cursor->charges_end = 0;
    for (; done < limit && cursor->offset < size; done++) {
        reader r = {commands + cursor->offset, commands + size, true};
        uint8_t *verdict = verdicts + done * VERDICT_SIZE;
        expect(&r, PACK_ARRAY + 2);
        uint8_t tag = read_byte(&r);
        bool applied = tag == TAG_SUBMIT   ? submit(index, &r, record + done, verdict, cursor, commands)
                       : tag == TAG_REPORT ? report(index, &r, record + done, verdict)
                                           : false;
        if (!applied) break;
        cursor->is_paid = false;
        cursor->offset = (size_t)(r.at - commands);
    }
    return done;
}
