/* Reads the few MessagePack forms that a plain command uses. Anything else, well formed or not,
 * clears `ok`, and the command is left to Python. */
#ifndef EFFECTGATE_READER_H
#define EFFECTGATE_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const uint8_t *at, *end;
    bool ok;
} reader;

typedef struct {
    const uint8_t *bytes;
    size_t size;
} span;

enum {
    PACK_ARRAY = 0x90,
    PACK_SHORT_TEXT = 0xa0,
    PACK_NIL = 0xc0,
    PACK_FALSE = 0xc2,
    PACK_TRUE = 0xc3,
    PACK_BYTES_8 = 0xc4,
    PACK_UINT_8 = 0xcc,
    PACK_UINT_64 = 0xcf,
    PACK_TEXT_8 = 0xd9,
    PACK_TEXT_16 = 0xda,
    PACK_ARRAY_16 = 0xdc,
};

static inline void require(reader *r, bool condition) { r->ok = r->ok && condition; }

static inline span read_span(reader *r, size_t size) {
    require(r, size <= (size_t)(r->end - r->at));
    span taken = {r->at, r->ok ? size : 0};
    r->at += taken.size;
    return taken;
}

static inline uint64_t read_big_endian(reader *r, size_t size) {
    span taken = read_span(r, size);
    uint64_t number = 0;
    for (size_t i = 0; i < taken.size; i++) number = number << 8 | taken.bytes[i];
    return number;
}

static inline uint8_t read_byte(reader *r) { return (uint8_t)read_big_endian(r, 1); }

static inline void expect(reader *r, uint8_t byte) { require(r, read_byte(r) == byte); }

static inline uint64_t read_number(reader *r) {
    uint8_t form = read_byte(r);
    if (form < 0x80) return form;
    require(r, form >= PACK_UINT_8 && form <= PACK_UINT_64);
    return r->ok ? read_big_endian(r, (size_t)1 << (form - PACK_UINT_8)) : 0;
}

static inline uint8_t read_word(reader *r, uint8_t last) {
    uint8_t word = read_byte(r);
    require(r, word <= last);
    return r->ok ? word : 0;
}

static inline bool read_bool(reader *r) {
    uint8_t form = read_byte(r);
    require(r, form == PACK_FALSE || form == PACK_TRUE);
    return form == PACK_TRUE;
}

static inline span read_bytes(reader *r) {
    expect(r, PACK_BYTES_8);
    return read_span(r, read_byte(r));
}

/* Python's decoder refuses other text, and the two paths must agree on a damaged record too. */
static inline bool is_utf8(span text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    for (size_t i = 0; i < text.size;) {
        uint32_t point = text.bytes[i++];
        if (point < 0x80) continue;
        size_t more = point >= 0xf0 ? 3 : point >= 0xe0 ? 2 : 1;
        if (point < 0xc0 || point > 0xf7 || more > text.size - i) return false;
        point &= 0x3fu >> more;
        for (size_t end = i + more; i < end; i++) {
            if ((text.bytes[i] & 0xc0) != 0x80) return false;
            point = point << 6 | (text.bytes[i] & 0x3f);
        }
        if (point < least[more] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
            return false;
    }
    return true;
}

static inline span read_text(reader *r) {
    uint8_t form = read_byte(r);
    bool is_short = (form & 0xe0) == PACK_SHORT_TEXT;
    require(r, is_short || form == PACK_TEXT_8 || form == PACK_TEXT_16);
    size_t size = is_short ? form & 0x1fu : (size_t)read_big_endian(r, form == PACK_TEXT_8 ? 1 : 2);
    span text = read_span(r, size);
    require(r, is_utf8(text));
    return text;
}

#endif
