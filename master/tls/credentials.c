/* Reads certificates and keys, and tries them here, so that no TLS worker is given bad ones. */
#include "master/tls/credentials.h"

#include "master/config/disk.h"
#include "shared/codec/reader.h"
#include "shared/codec/writer.h"
#include "shared/log/log.h"
#include "shared/tls/pem.h"
#include "shared/tls/site.h"

/* Returns NULL, or why it cannot. */
static const char *pack_file(ferry_out *files, const char *path, buffer *content) {
    const char *why = disk_read(path, SIZE_MAX, content);
    if (!why && ferry_put_bin(files, buffer_bytes(content))) why = problem_describe(files->error);
    return why;
}

static int add_file(ferry_out *files, const listener_config *l, const char *what, const char *path,
                    problem *p) {
    buffer content = {0};
    const char *why = pack_file(files, path, &content);
    buffer_free(&content);
    return why ? problem_set(p, "%s: cannot read the %s %s: %s", l->origin, what, path, why) : 0;
}

static int add_listener(ferry_out *files, const listener_config *l, problem *p) {
    const tls_config *t = &l->tls;
    size_t start = buffer_length(&files->bytes);
    for (size_t i = 0; i < t->certificates.count; i++)
        if (add_file(files, l, "certificate", t->certificates.item[i], p) ||
            add_file(files, l, "key", t->keys.item[i], p))
            return FERRY_EFAILED;
    for (size_t i = 0; i < t->client_ca.count; i++)
        if (add_file(files, l, "client_ca", t->client_ca.item[i], p)) return FERRY_EFAILED;

    ferry_str all = ferry_out_bytes(files);
    ferry_in own = reader_over((ferry_str){all.ptr + start, all.len - start});
    site *trial = site_new(l, &own, p);
    if (!trial) return FERRY_EFAILED;
    /* One lapsed name must not keep the others, or a fix to the code, from being served. */
    for (size_t i = 0; i < t->certificates.count; i++)
        if (site_has_expired(trial, i))
            log_warn("%s: the certificate in %s has expired", l->origin, t->certificates.item[i]);
    site_release(trial);
    return 0;
}

static int add_outbound_ca(ferry_out *files, const char *path, problem *p) {
    buffer content = {0};
    const char *why = pack_file(files, path, &content);
    if (why)
        problem_set(p, "cannot read the outbound_ca %s: %s", path, why);
    else if (!libssl_load(p))
        pem_free_certificates(pem_read_certificates(buffer_bytes(&content), path, p));
    buffer_free(&content);
    return p->text[0] ? FERRY_EFAILED : 0;
}

int credentials_gather(const config *c, buffer *into, problem *p) {
    ferry_out files = {0};
    int failed = 0;
    for (size_t i = 0; i < c->listener_count && !failed; i++)
        if (c->listeners[i].tls.enabled) failed = add_listener(&files, &c->listeners[i], p);
    if (c->outbound_ca && !failed) failed = add_outbound_ca(&files, c->outbound_ca, p);
    *into = files.bytes;
    return failed;
}
