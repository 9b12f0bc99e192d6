/* JSON to msgpack. */
#include "master/cli/json.h"
#include "shared/codec/scan.h"
#include "shared/codec/writer.h"

#include <ctype.h>
#include <errno.h>
#include <json-c/json.h>
#include <math.h>
#include <stdlib.h>

static void pack_value(ferry_out *out, json_object *value);

static void pack_array(ferry_out *out, json_object *array) {
    size_t count = json_object_array_length(array);
    ferry_put_array(out, (uint32_t)count);
    for (size_t i = 0; i < count; i++) pack_value(out, json_object_array_get_idx(array, i));
}

static void pack_object(ferry_out *out, json_object *object) {
    ferry_put_map(out, (uint32_t)json_object_object_length(object));
    struct json_object_iter pair;
    json_object_object_foreachC(object, pair) {
        writer_put_string(out, pair.key);
        pack_value(out, pair.val);
    }
}

static void pack_value(ferry_out *out, json_object *value) {
    switch (json_object_get_type(value)) {
    case json_type_null:
        ferry_put_nil(out);
        break;
    case json_type_boolean:
        ferry_put_bool(out, json_object_get_boolean(value));
        break;
    case json_type_int:
        if (json_object_get_int64(value) < 0)
            ferry_put_int(out, json_object_get_int64(value));
        else
            ferry_put_uint(out, json_object_get_uint64(value));
        break;
    case json_type_double:
        ferry_put_double(out, json_object_get_double(value));
        break;
    case json_type_string:
        ferry_put_str(out, (ferry_str){json_object_get_string(value),
                                       (size_t)json_object_get_string_len(value)});
        break;
    case json_type_array:
        pack_array(out, value);
        break;
    case json_type_object:
        pack_object(out, value);
        break;
    }
}

/* Steps over a string, and fails if it is a key that holds a NUL. */
static int check_string(const char **text, problem *p) {
    const char *at = *text + 1;
    bool has_nul = false;
    for (; *at && *at != **text; at += at[0] == '\\' && at[1] ? 2 : 1)
        has_nul |= !strncmp(at, "\\u0000", 6);
    *text = at + (*at != '\0');
    bool is_key = (*text)[strspn(*text, " \t\r\n")] == ':';
    return has_nul && is_key ? problem_set(p, "has a key with \\u0000 in it") : 0;
}

/* Steps over a number, and fails if it is one that needs more than 64 bits. */
static int check_number(const char **text, problem *p) {
    const char *start = *text;
    *text += strspn(start, "0123456789+-.eE");
    char *end;
    if (isinf(strtod(start, &end)) && end == *text)
        return problem_set(p, "has a number that is too large for a float");
    errno = 0;
    if (*start == '-')
        strtoll(start, &end, 10);
    else
        strtoull(start, &end, 10);
    if (errno != ERANGE || end != *text) return 0;
    return problem_set(p, "has an integer that does not fit in 64 bits; add .0 to send a float");
}

/* json-c would silently clamp such a number, and cut such a key short. */
static int check_exact(const char *text, problem *p) {
    int failed = 0;
    while (*text && !failed) {
        if (*text == '"' || *text == '\'')
            failed = check_string(&text, p);
        else if (*text == '-' || isdigit((uint8_t)*text))
            failed = check_number(&text, p);
        else
            text++;
    }
    return failed;
}

int json_pack(ferry_out *out, const char *text, problem *p) {
    json_tokener *parser = json_tokener_new_ex(SCAN_DEEPEST);
    if (!parser) return problem_set(p, "does not fit in memory");
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    json_object *value = json_tokener_parse_ex(parser, text, (int)strlen(text) + 1);
    enum json_tokener_error error = json_tokener_get_error(parser);
    json_tokener_free(parser);

    if (error && strpbrk(text, "[{\"'\\"))
        return problem_set(p,
                           "is not JSON (%s); quote it for the shell, as in '{\"key\": \"text\"}'",
                           json_tokener_error_desc(error));
    if (error) return problem_set(p, "is not JSON; to send a string, write '\"%.200s\"'", text);
    int failed = check_exact(text, p);
    if (!failed) pack_value(out, value);
    json_object_put(value);
    return failed;
}
