/* SipHash-2-4 with 128 bits of output (Aumasson and Bernstein), over two words and some bytes. */
#ifndef EFFECTGATE_SIPHASH_H
#define EFFECTGATE_SIPHASH_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t a, b, c, d;
} sip_state;

static inline uint64_t sip_rotate(uint64_t word, int bits) {
    return word << bits | word >> (64 - bits);
}

static inline void sip_mix(sip_state *s, int rounds) {
    while (rounds--) {
        s->a += s->b;
        s->c += s->d;
        s->b = sip_rotate(s->b, 13) ^ s->a;
        s->d = sip_rotate(s->d, 16) ^ s->c;
        s->a = sip_rotate(s->a, 32) + s->d;
        s->c += s->b;
        s->b = sip_rotate(s->b, 17) ^ s->c;
        s->d = sip_rotate(s->d, 21) ^ s->a;
        s->c = sip_rotate(s->c, 32);
    }
}

static inline void sip_absorb(sip_state *s, uint64_t word) {
    s->d ^= word;
    sip_mix(s, 2);
    s->a ^= word;
}

static inline uint64_t little_endian(const uint8_t *bytes, size_t size) {
    uint64_t word = 0;
    for (size_t i = 0; i < size; i++) word |= (uint64_t)bytes[i] << 8 * i;
    return word;
}

static inline void siphash(const uint64_t key[2], uint64_t first, uint64_t second,
                           const uint8_t *rest, size_t size, uint64_t out[2]) {
    sip_state s = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d ^ 0xee,
                   key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};
    uint64_t length = 16 + (uint64_t)size;
    sip_absorb(&s, first);
    sip_absorb(&s, second);
    for (; size >= 8; rest += 8, size -= 8) sip_absorb(&s, little_endian(rest, 8));
    sip_absorb(&s, little_endian(rest, size) | length << 56);
    s.c ^= 0xee;
    sip_mix(&s, 4);
    out[0] = s.a ^ s.b ^ s.c ^ s.d;
    s.b ^= 0xdd;
    sip_mix(&s, 4);
    out[1] = s.a ^ s.b ^ s.c ^ s.d;
}

#endif
