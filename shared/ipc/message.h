/* What the processes of a server say to each other. A message is its type, then the msgpack values
 * and the descriptors that are listed here. */
#pragma once

typedef enum message_type {
    /* A command to the master, on the control socket. Each gets one MESSAGE_ANSWER. */
    MESSAGE_STATUS = 1, /* the answer's text is JSON */
    MESSAGE_STOP,       /* answered as the master exits */
    MESSAGE_RELOAD,     /* force */
    MESSAGE_ROLLBACK,   /* force */
    MESSAGE_UPGRADE,    /* force */
    MESSAGE_ANSWER,     /* succeeded, text */

    /* A worker's life. */
    MESSAGE_HELLO = 16, /* to it: see launch.h */
    MESSAGE_READY,      /* from it: the labels of its entries, its catalog, its meters */
    MESSAGE_FAILED,     /* from it: why it cannot start */
    MESSAGE_FINISH,     /* to it: deadline, takes no more tasks, has had its drain_timeout */
    MESSAGE_CERTIFY, /* to a TLS worker: configuration, credentials, ticket key, listeners' ids */
    MESSAGE_PARCELS, /* from it: there are arrivals at the master's end of its inbox */
    MESSAGE_SECURE,  /* from a worker, on to a TLS worker: host, deadline; the socket, a parcel */

    MESSAGE_REPLY, /* to one that does not read the bus: future, code, outcome */

    /* Moving connections. docs/architecture.md tells the protocol. */
    MESSAGE_COMPARE = 32, /* to an old worker: question, the new catalog */
    MESSAGE_COMPARED,     /* from it: question, connections that could not move, the reason */
    MESSAGE_RETIRE,       /* to it: round, force, deadline, number of receivers, the new catalog */
    MESSAGE_STAY,         /* to it: stop moving, and serve on */
    MESSAGE_OFFER,   /* from it: round, has state, [handle...], the saved connections; their sockets
                      */
    MESSAGE_RESTORE, /* to a receiver: batch, count, the saved connections; the sockets, unless a
                        trial */
    MESSAGE_RESTORED, /* from it: batch, verdict, reason */
    MESSAGE_COMMIT,   /* to the sender: verdict, reason */
    MESSAGE_ADMIT,    /* to the receiver: batch, whether it was taken */
    MESSAGE_OFFERED,  /* from an old worker: round, deferred, staying, failed, the reason */
} message_type;

/* How a batch of moving connections ends. */
typedef enum verdict {
    VERDICT_TAKEN,   /* the receiver owns them */
    VERDICT_RETRY,   /* the sender keeps them, through no fault of theirs */
    VERDICT_REFUSED, /* the sender keeps them, and one of them cannot be restored */
} verdict;
