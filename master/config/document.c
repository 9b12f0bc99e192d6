/* Builds the tree from libyaml's events rather than with its loader, which bounds neither nesting
 * nor aliases, and knows nothing of duplicate or merge keys. */
#include "master/config/document.h"

#include "master/config/disk.h"
#include "shared/base/map.h"
#include "shared/config/array.h"

#include <yaml.h>

enum { FILE_MOST = 1 << 20, DEPTH_MOST = 32, NODE_WEIGHT = 64, WEIGHT_MOST = 16 << 20 };

/* An alias shares its anchor's node, so the document owns them all. */
typedef struct owned_node {
    node node;
    struct owned_node *next;
    char *anchor;
    size_t weight; /* its size with every alias written out */
    bool merges;   /* it is the key "<<" */
} owned_node;

struct document {
    owned_node *nodes;
    const node *root;
};

typedef struct builder {
    document *document;
    const char *file;
    ferry_str bytes;
    yaml_parser_t parser;
    yaml_event_t event; /* the first event of what is read next */
    map anchors;
    size_t weight;
    problem *problem;
} builder;

static size_t line_at_offset(ferry_str bytes, size_t offset) {
    size_t line = 1;
    for (size_t i = 0; i < offset && i < bytes.len; i++) line += bytes.ptr[i] == '\n';
    return line;
}

static ferry_str line_text(ferry_str bytes, size_t line) {
    for (; bytes.len && line > 1; bytes = text_after(bytes, 1)) line -= bytes.ptr[0] == '\n';
    const char *end = memchr(bytes.ptr, '\n', bytes.len);
    return (ferry_str){bytes.ptr, end ? (size_t)(end - bytes.ptr) : bytes.len};
}

static bool indented_with_tab(ferry_str line) {
    while (line.len && line.ptr[0] == ' ') line = text_after(line, 1);
    return line.len && line.ptr[0] == '\t';
}

static const char *syntax_hint(const yaml_parser_t *y) {
    if (y->context && strstr(y->context, "flow"))
        return "close every bracket, and quote a value that holds brackets or braces";
    return "check the indentation, the quotes, and that a plain space follows each key's colon";
}

static int syntax_fail(builder *b) {
    const yaml_parser_t *y = &b->parser;
    place at = {b->file, y->problem_mark.line + 1};
    if (y->error == YAML_MEMORY_ERROR) return place_fail(at, b->problem, "out of memory");
    if (y->error == YAML_READER_ERROR) {
        at.line = line_at_offset(b->bytes, y->problem_offset);
        return place_fail(at, b->problem, "%s; save the file as UTF-8 text", y->problem);
    }
    if (indented_with_tab(line_text(b->bytes, at.line)))
        return place_fail(at, b->problem, "the line is indented with a tab; YAML needs spaces");
    if (!y->context || y->context_mark.line == y->problem_mark.line)
        return place_fail(at, b->problem, "%s; %s", y->problem, syntax_hint(y));
    return place_fail(at, b->problem, "%s %s from line %zu; %s", y->problem, y->context,
                      y->context_mark.line + 1, syntax_hint(y));
}

static int builder_advance(builder *b) {
    yaml_event_delete(&b->event);
    return yaml_parser_parse(&b->parser, &b->event) ? 0 : syntax_fail(b);
}

static place builder_place(const builder *b) {
    return (place){b->file, b->event.start_mark.line + 1};
}

static int builder_weigh(builder *b, size_t weight) {
    b->weight += weight;
    if (b->weight <= WEIGHT_MOST) return 0;
    return place_fail(builder_place(b), b->problem,
                      "the configuration is too large once its aliases are written out");
}

static void node_append(node *n, node_entry entry) {
    n->entries = array_extend(n->entries, n->count, sizeof *n->entries);
    n->entries[n->count++] = entry;
}

static int read_value(builder *b, const node **value, unsigned depth);

static int node_label(builder *b, owned_node *n, const yaml_char_t *anchor,
                      const yaml_char_t *tag) {
    if (anchor) n->anchor = must_format("%s", (const char *)anchor);
    if (!tag || !strcmp((const char *)tag, YAML_STR_TAG)) return 0;
    return place_fail(n->node.at, b->problem,
                      "the tag \"%.100s\" is not supported; quote a value that starts with \"!\"",
                      (const char *)tag);
}

static int read_scalar(builder *b, owned_node *n) {
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL"};
    const char *text = (const char *)b->event.data.scalar.value;
    size_t length = b->event.data.scalar.length;
    bool plain = b->event.data.scalar.plain_implicit;
    if (strlen(text) != length)
        return place_fail(n->node.at, b->problem, "a value cannot hold a NUL character");
    n->node.kind = NODE_SCALAR;
    n->node.text = must_copy(text, length);
    n->merges = plain && !strcmp(text, "<<");
    for (size_t i = 0; i < COUNT_OF(nulls); i++)
        if (plain && !strcmp(text, nulls[i])) n->node.kind = NODE_NULL;
    return node_label(b, n, b->event.data.scalar.anchor, b->event.data.scalar.tag) ||
           builder_weigh(b, length);
}

static int read_list(builder *b, owned_node *n, unsigned depth) {
    n->node.kind = NODE_LIST;
    if (node_label(b, n, b->event.data.sequence_start.anchor, b->event.data.sequence_start.tag) ||
        builder_advance(b))
        return FERRY_EFAILED;
    while (b->event.type != YAML_SEQUENCE_END_EVENT) {
        node_entry item = {0};
        if (read_value(b, &item.value, depth + 1)) return FERRY_EFAILED;
        node_append(&n->node, item);
    }
    return 0;
}

/* A map's own keys win over merged ones, and earlier merged ones over later. */
static int merge_maps(builder *b, node *into, map *keys, const node *from) {
    for (size_t i = 0; i < (from->kind == NODE_LIST ? from->count : 1); i++) {
        const node *source = from->kind == NODE_LIST ? from->entries[i].value : from;
        if (source->kind != NODE_MAP)
            return place_fail(into->at, b->problem, "\"<<\" needs a map, or a list of maps");
        for (size_t j = 0; j < source->count; j++) {
            const node_entry *e = &source->entries[j];
            if (map_get(keys, text_from(e->key->text))) continue;
            map_put(keys, text_from(e->key->text), (void *)e->key);
            node_append(into, *e);
        }
    }
    return 0;
}

static int read_pairs(builder *b, node *n, map *keys, unsigned depth) {
    const node *merged = NULL;
    while (b->event.type != YAML_MAPPING_END_EVENT) {
        node_entry pair = {0};
        place at = builder_place(b);
        if (read_value(b, &pair.key, depth + 1) || read_value(b, &pair.value, depth + 1))
            return FERRY_EFAILED;
        if (!pair.key->text) return place_fail(at, b->problem, "a key cannot be a list or a map");
        const node *first = map_get(keys, text_from(pair.key->text));
        if (first)
            return place_fail(at, b->problem, "\"%.200s\" is already set on line %zu", first->text,
                              first->at.line);
        map_put(keys, text_from(pair.key->text), (void *)pair.key);
        if (CONTAINER_OF(pair.key, owned_node, node)->merges)
            merged = pair.value;
        else
            node_append(n, pair);
    }
    return merged ? merge_maps(b, n, keys, merged) : 0;
}

static int read_map(builder *b, owned_node *n, unsigned depth) {
    map keys = {0};
    n->node.kind = NODE_MAP;
    int failed =
        node_label(b, n, b->event.data.mapping_start.anchor, b->event.data.mapping_start.tag) ||
        builder_advance(b) || read_pairs(b, &n->node, &keys, depth);
    map_fini(&keys);
    return failed;
}

/* An anchor counts from the end of its value, so the tree has no cycles. */
static int read_alias(builder *b, const node **value) {
    const char *name = (const char *)b->event.data.alias.anchor;
    const owned_node *target = map_get(&b->anchors, text_from(name));
    if (!target) {
        place_fail(builder_place(b), b->problem,
                   "\"*%.200s\" names no anchor that is complete before it", name);
        return FERRY_EFAILED;
    }
    *value = &target->node;
    return builder_weigh(b, target->weight) || builder_advance(b);
}

static int read_value(builder *b, const node **value, unsigned depth) {
    if (b->event.type == YAML_ALIAS_EVENT) return read_alias(b, value);
    owned_node *n = must_alloc(sizeof *n);
    *n = (owned_node){.node.at = builder_place(b), .next = b->document->nodes};
    b->document->nodes = n;
    *value = &n->node;
    if (depth > DEPTH_MOST)
        return place_fail(n->node.at, b->problem, "values nest more than %d deep", DEPTH_MOST);

    size_t before = b->weight;
    int failed = b->event.type == YAML_SCALAR_EVENT           ? read_scalar(b, n)
                 : b->event.type == YAML_SEQUENCE_START_EVENT ? read_list(b, n, depth)
                                                              : read_map(b, n, depth);
    if (failed || builder_weigh(b, NODE_WEIGHT)) return FERRY_EFAILED;
    n->weight = b->weight - before;
    if (n->anchor) map_put(&b->anchors, text_from(n->anchor), n);
    return builder_advance(b);
}

/* Empty documents, which a stray "---" makes, do not count. */
static int read_stream(builder *b) {
    while (!builder_advance(b)) {
        if (b->event.type == YAML_STREAM_END_EVENT) return 0;
        if (b->event.type != YAML_DOCUMENT_START_EVENT) continue;
        const node *root = NULL;
        place start = builder_place(b);
        if (builder_advance(b) || read_value(b, &root, 0)) break;
        if (root->kind == NODE_NULL) continue;
        if (b->document->root->kind != NODE_NULL)
            return place_fail(start, b->problem, "a second document starts here; remove the ---");
        b->document->root = root;
    }
    return FERRY_EFAILED;
}

static int file_read(const char *file, buffer *bytes, problem *p) {
    const char *why = disk_read(file, FILE_MOST, bytes);
    if (why) return problem_set(p, "cannot read %s: %s", file, why);
    return buffer_length(bytes) > FILE_MOST ? problem_set(p, "%s is larger than 1MiB", file) : 0;
}

static int document_parse(document *d, const char *file, ferry_str bytes, problem *p) {
    builder b = {.document = d, .file = file, .bytes = bytes, .problem = p};
    if (!yaml_parser_initialize(&b.parser)) return problem_set(p, "out of memory");
    yaml_parser_set_input_string(&b.parser, (const unsigned char *)bytes.ptr, bytes.len);
    int failed = read_stream(&b);
    yaml_event_delete(&b.event);
    yaml_parser_delete(&b.parser);
    map_fini(&b.anchors);
    return failed;
}

document *document_read(const char *file, problem *p) {
    static const node nothing = {.kind = NODE_NULL};
    document *d = must_alloc(sizeof *d);
    d->root = &nothing;
    buffer bytes = {0};
    int failed = file_read(file, &bytes, p) || document_parse(d, file, buffer_bytes(&bytes), p);
    buffer_free(&bytes);
    if (!failed) return d;
    document_free(d);
    return NULL;
}

void document_free(document *d) {
    if (!d) return;
    for (owned_node *n = d->nodes, *next; n; n = next) {
        next = n->next;
        free(n->node.text);
        free(n->node.entries);
        free(n->anchor);
        free(n);
    }
    free(d);
}

const node *document_root(const document *d) {
    return d->root;
}

const node *node_find(const node *parent, const char *key) {
    for (size_t i = 0; i < parent->count; i++)
        if (!strcmp(parent->entries[i].key->text, key)) return parent->entries[i].value;
    return NULL;
}
