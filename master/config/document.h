/* A YAML file as a tree, with its aliases and merge keys resolved and its keys unique. */
#pragma once

#include "master/config/place.h"

typedef enum node_kind { NODE_NULL, NODE_SCALAR, NODE_LIST, NODE_MAP } node_kind;

typedef struct node node;

typedef struct node_entry {
    const node *key; /* a scalar; NULL in a list */
    const node *value;
} node_entry;

struct node {
    node_kind kind;
    place at;
    char *text; /* of a scalar or a null, as written */
    node_entry *entries;
    size_t count;
};

typedef struct document document;

/* NULL and the problem on failure. The file's name must outlive the document. */
document *document_read(const char *file, problem *p);
void document_free(document *d); /* NULL is harmless */

/* A null if the file is empty. */
const node *document_root(const document *d);

/* NULL if the map lacks the key. */
const node *node_find(const node *parent, const char *key);
