/* Intrusive, circular, doubly linked lists. A list and a link are the same type. */
#pragma once

#include "shared/base/must.h"

#include <stdbool.h>

typedef struct list {
    struct list *next, *prev;
} list;

#define LIST_INIT(name)                                                                            \
    { &(name), &(name) }

/* The body may remove `item`, but no other element. `break` acts as `continue`: use `return`. */
#define LIST_EACH(type, item, head, member)                                                        \
    for (list *item##_link = (head)->next, *item##_next = item##_link->next;                       \
         item##_link != (head); item##_link = item##_next, item##_next = item##_link->next)        \
        for (type *item = CONTAINER_OF(item##_link, type, member), *item##_once = (item);          \
             item##_once; item##_once = NULL)

static inline void list_init(list *head) {
    head->next = head->prev = head;
}

static inline bool list_empty(const list *head) {
    return head->next == head;
}

static inline void list_append(list *head, list *link) {
    link->next = head;
    link->prev = head->prev;
    head->prev->next = link;
    head->prev = link;
}

/* Leaves the link empty, so removing it again is harmless. */
static inline void list_remove(list *link) {
    link->prev->next = link->next;
    link->next->prev = link->prev;
    list_init(link);
}

/* Removes and returns the first link, or NULL. */
static inline list *list_shift(list *head) {
    list *first = head->next;
    if (first == head) return NULL;
    head->next = first->next;
    first->next->prev = head;
    list_init(first);
    return first;
}

/* Moves every element of `from` to the end of `to`. */
static inline void list_splice(list *to, list *from) {
    if (list_empty(from)) return;
    from->next->prev = to->prev;
    to->prev->next = from->next;
    from->prev->next = to;
    to->prev = from->prev;
    list_init(from);
}
