/* BLAKE2s (RFC 7693) with no key and a digest of 16 bytes, of a short head and then a text. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { BLAKE_BLOCK = 64, BLAKE_DIGEST = 16 };

static const uint32_t BLAKE_IV[8] = {0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A,
                                     0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19};
/* The order in which each round takes the block's words: one hexadecimal digit for each. */
static const uint64_t BLAKE_ORDER[10] = {
    0x0123456789ABCDEF, 0xEA489FD61C02B753, 0xB8C052FDAE367194, 0x7931DCBE265A40F8,
    0x905724AFE1BC683D, 0x2C6A0B834D75FE19, 0xC51FED4A0763928B, 0xDB7EC13950F4862A,
    0x6FE9B308C2D714A5, 0xA2847615FB9E3CD0};

static inline uint32_t turn(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

static inline void compress(uint32_t *state, const uint32_t *block, uint64_t hashed, int is_last) {
    uint32_t v[16];
    memcpy(v, state, sizeof BLAKE_IV);
    memcpy(v + 8, BLAKE_IV, sizeof BLAKE_IV);
    v[12] ^= (uint32_t)hashed;
    v[13] ^= (uint32_t)(hashed >> 32);
    if (is_last) v[14] = ~v[14];
#pragma GCC unroll 80
    for (int mix = 0; mix < 80; mix++) {
        /* A round mixes the four columns, then the four diagonals. */
        int a = mix % 4, slant = mix / 4 % 2;
        int b = 4 + (a + slant) % 4, c = 8 + (a + 2 * slant) % 4, d = 12 + (a + 3 * slant) % 4;
        uint64_t pair = BLAKE_ORDER[mix / 8] >> (56 - mix % 8 * 8);
        v[d] = turn(v[d] ^ (v[a] += v[b] + block[pair >> 4 & 15]), 16);
        v[b] = turn(v[b] ^ (v[c] += v[d]), 12);
        v[d] = turn(v[d] ^ (v[a] += v[b] + block[pair & 15]), 8);
        v[b] = turn(v[b] ^ (v[c] += v[d]), 7);
    }
    for (int i = 0; i < 8; i++) state[i] ^= v[i] ^ v[i + 8];
}

static inline void blake2s(const uint8_t *head, size_t filled, const uint8_t *text, size_t size,
                           void *digest) {
    uint32_t state[8], block[16] = {0};
    memcpy(state, BLAKE_IV, sizeof state);
    state[0] ^= 0x01010000 | BLAKE_DIGEST;
    memcpy(block, head, filled);
    for (uint64_t hashed = 0;; filled = 0) {
        size_t taken = size < BLAKE_BLOCK - filled ? size : BLAKE_BLOCK - filled;
        if (taken) memcpy((uint8_t *)block + filled, text, taken);
        size -= taken;
        compress(state, block, hashed += filled + taken, !size);
        if (!size) break;
        text += taken;
        memset(block, 0, sizeof block);
    }
    memcpy(digest, state, BLAKE_DIGEST);
}
