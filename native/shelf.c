/* The bulk work on a checkpoint's names: sorting them, and ruling out those that it lacks.
 * effectgate.journal.checkpoint.names describes the format. */
#include <stdlib.h>
#include <string.h>

#include "index.h"

enum { BUCKET_BITS = 16, BLOCK_WORDS = 8, DIGIT_BITS = 3 };

static uint64_t big_endian(const uint32_t *words) {
    uint64_t value;
    memcpy(&value, words, sizeof value);
    return __builtin_bswap64(value);
}

static bool is_before(const eg_entry *a, const eg_entry *b) {
    uint64_t x = big_endian(a->name.words), y = big_endian(b->name.words);
    return x != y ? x < y : big_endian(a->name.words + 2) < big_endian(b->name.words + 2);
}

/* Stable. */
static void merge_sort(eg_entry *entries, size_t count, eg_entry *spare) {
    if (count < 2) return;
    size_t half = count / 2, left = 0, right = half;
    merge_sort(entries, half, spare);
    merge_sort(entries + half, count - half, spare);
    memcpy(spare, entries, half * sizeof *entries);
    for (eg_entry *out = entries; left < half; out++)
        *out = right < count && is_before(&entries[right], &spare[left]) ? entries[right++]
                                                                         : spare[left++];
}

static size_t bucket_of(const eg_entry *entry, unsigned shared_bits) {
    return big_endian(entry->name.words) << shared_bits >> (64 - BUCKET_BITS);
}

int64_t eg_sort(void *packed, uint32_t count, uint8_t shared_bits) {
    eg_entry *entries = packed, *sorted = malloc((count + 1) * sizeof *sorted);
    uint32_t *ends = calloc((1 << BUCKET_BITS) + 1, sizeof *ends);
    int64_t kept = sorted && ends && shared_bits < 64 ? 0 : -1;
    if (!kept) {
        for (uint32_t i = 0; i < count; i++) ends[bucket_of(&entries[i], shared_bits) + 1]++;
        for (size_t at = 1; at <= 1 << BUCKET_BITS; at++) ends[at] += ends[at - 1];
        for (uint32_t i = 0; i < count; i++)
            sorted[ends[bucket_of(&entries[i], shared_bits)]++] = entries[i];
        for (size_t at = 0, start = 0; at < 1 << BUCKET_BITS; start = ends[at++])
            merge_sort(sorted + start, ends[at] - start, entries);
        for (uint32_t i = 0; i < count; i++)
            if (!i || is_before(&sorted[i - 1], &sorted[i])) entries[kept++] = sorted[i];
    }
    free(sorted);
    free(ends);
    return kept;
}

/* A sieve is a Bloom filter in which a fingerprint sets one bit in each word of one cache line. */
static uint64_t *block_of(const eg_sieve *sieve, uint32_t fingerprint) {
    uint64_t *aligned = sieve->words + (-(uintptr_t)sieve->words / 8 % BLOCK_WORDS);
    return aligned + ((uint64_t)fingerprint * sieve->blocks >> 32) * BLOCK_WORDS;
}

static uint64_t bit_of(uint32_t fingerprint, int word) {
    uint64_t mixed = fingerprint * 0x9E3779B97F4A7C15u;
    return 1ull << ((mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93u >> (16 + 6 * word) & 63);
}

void eg_fill(const eg_sieve *sieve, const uint8_t *fingerprints, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t fingerprint;
        memcpy(&fingerprint, fingerprints + i * sizeof fingerprint, sizeof fingerprint);
        uint64_t *block = block_of(sieve, fingerprint);
        for (int word = 0; word < BLOCK_WORDS; word++) block[word] |= bit_of(fingerprint, word);
    }
}

bool eg_may_hold(const eg_sieve *sieve, uint32_t fingerprint) {
    if (!sieve->words) return true;
    const uint64_t *block = block_of(sieve, fingerprint);
    uint64_t absent = 0;
    for (int word = 0; word < BLOCK_WORDS; word++) absent |= ~block[word] & bit_of(fingerprint, word);
    return !absent;
}

bool eg_may_be_shelved(const eg_node *node, const uint8_t *name16) {
    eg_name name;
    memcpy(&name, name16, sizeof name);
    bool may = false; /* with no early exit, so that the cache misses overlap */
    for (uint64_t path = big_endian(name.words); node; path <<= DIGIT_BITS) {
        for (uint32_t i = 0; i < node->count; i++) may |= eg_may_hold(&node->sieves[i], name.words[3]);
        node = node->children[path >> (64 - DIGIT_BITS)];
    }
    return may;
}
