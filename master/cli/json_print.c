/* msgpack to JSON. It streams, since a json-c tree would lose repeated keys and keys with a NUL. */
#include "master/cli/json.h"
#include "shared/base/text.h"
#include "shared/codec/reader.h"
#include "shared/codec/token.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static void print_value(FILE *out, ferry_in *in, bool in_key);

static void print_escaped(FILE *out, ferry_str text, bool quoted) {
    static const char plain[] = "\n\r\t\"\\", escaped[] = "nrt\"\\";
    while (text.len) {
        size_t length = text_utf8_length(text);
        uint8_t first = (uint8_t)text.ptr[0], last = (uint8_t)text.ptr[length ? length - 1 : 0];
        const char *special = memchr(plain, first, quoted ? 5 : 3);
        if (!length)
            fputs("\\ufffd", out);
        else if (special)
            fprintf(out, "\\%c", escaped[special - plain]);
        else if (first < 0x20 || first == 0x7f || (first == 0xc2 && last < 0xa0))
            fprintf(out, "\\u%04x", last);
        else
            fwrite_unlocked(text.ptr, 1, length, out);
        text = text_after(text, length ? length : 1);
    }
}

void json_print_text(FILE *out, ferry_str text) {
    print_escaped(out, text, false);
}

static void print_string(FILE *out, ferry_str text) {
    fputc('"', out);
    print_escaped(out, text, true);
    fputc('"', out);
}

static void print_hex(FILE *out, ferry_str bytes) {
    fputs("\"$hex\":\"", out);
    for (size_t i = 0; i < bytes.len; i++) fprintf(out, "%02x", (uint8_t)bytes.ptr[i]);
    fputc('"', out);
}

static void print_bytes(FILE *out, ferry_in *in) {
    fputc('{', out);
    if (ferry_peek(in) == FERRY_EXT) {
        int8_t type;
        ferry_str bytes = ferry_get_ext(in, &type);
        fprintf(out, "\"$ext\":%d,", type);
        print_hex(out, bytes);
    } else {
        print_hex(out, ferry_get_str(in));
    }
    fputc('}', out);
}

static void print_integer(FILE *out, ferry_in *in) {
    if (token_read(in->at, reader_rest(in).len).negative)
        fprintf(out, "%" PRId64, ferry_get_i64(in));
    else
        fprintf(out, "%" PRIu64, ferry_get_u64(in));
}

/* With no more digits than it takes to read the same number back. */
static void print_float(FILE *out, double number) {
    if (!isfinite(number)) {
        fputs(isnan(number) ? "\"NaN\"" : number < 0 ? "\"-Infinity\"" : "\"Infinity\"", out);
        return;
    }
    char text[32];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number) break;
    }
    fprintf(out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

/* A key that is no string becomes its JSON, in quotes. Keys inside it stay bare, because quoting at
 * every level would double the backslashes each time. */
static void print_key(FILE *out, ferry_in *in, bool in_key) {
    if (in_key || ferry_peek(in) == FERRY_STRING) {
        print_value(out, in, in_key);
        return;
    }
    char *text = NULL;
    size_t length = 0;
    FILE *inner = open_memstream(&text, &length);
    if (!inner) {
        reader_fail(in, FERRY_ENOMEM);
        return;
    }
    print_value(inner, in, true);
    if (fclose(inner))
        reader_fail(in, FERRY_ENOMEM);
    else
        print_string(out, (ferry_str){text, length});
    free(text);
}

static void print_container(FILE *out, ferry_in *in, bool in_key) {
    bool is_map = ferry_peek(in) == FERRY_MAP;
    uint32_t count = is_map ? ferry_get_map(in) : ferry_get_array(in);
    fputc(is_map ? '{' : '[', out);
    for (uint32_t i = 0; i < count && !ferry_in_error(in); i++) {
        if (i) fputc(',', out);
        if (is_map) {
            print_key(out, in, in_key);
            fputc(':', out);
        }
        print_value(out, in, in_key);
    }
    fputc(is_map ? '}' : ']', out);
}

static void print_value(FILE *out, ferry_in *in, bool in_key) {
    switch (ferry_peek(in)) {
    case FERRY_END:
    case FERRY_NIL:
        ferry_get_nil(in);
        fputs("null", out);
        break;
    case FERRY_BOOL:
        fputs(ferry_get_bool(in) ? "true" : "false", out);
        break;
    case FERRY_INT:
        print_integer(out, in);
        break;
    case FERRY_FLOAT:
        print_float(out, ferry_get_double(in));
        break;
    case FERRY_STRING:
        print_string(out, ferry_get_str(in));
        break;
    case FERRY_BINARY:
    case FERRY_EXT:
        print_bytes(out, in);
        break;
    case FERRY_ARRAY:
    case FERRY_MAP:
        print_container(out, in, in_key);
        break;
    }
}

void json_print(FILE *out, ferry_in *in) {
    print_value(out, in, false);
}
