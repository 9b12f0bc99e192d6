/* Saved connections. The input's first word is how many bytes to send before saving, and then pairs
 * of a distance and a byte that damage the record. The rest is for the pipeline "http".
 *
 * A sound record is restored, and saves to the same bytes. A damaged one is refused, or gives a
 * connection that takes the remaining input and closes. */
#include "worker/move/saved.h"

#include "tests/fuzz/fuzz.h"
#include "worker/harness/harness.h"

#include <sys/param.h>

static void connection_save(ferry_out *saved, const conn *c) {
    catalog own;
    ferry_out packed = {0};
    plan p;
    problem why = {0};
    catalog_pack(&packed);
    MUST(catalog_unpack(&own, ferry_unpack(ferry_out_bytes(&packed))) == 0);
    MUST(plan_make(&p, c, &own, &why) == PLAN_MOVES && saved_write(saved, c, &p, &why) == 0);
    catalog_fini(&own);
    writer_free(&packed);
}

static void connection_move(conn *old, ferry_str damage) {
    ferry_out saved = {0}, again = {0};
    connection_save(&saved, old);
    ferry_str bytes = ferry_out_bytes(&saved);
    bool sound = !damage.len;
    for (size_t at = 0; damage.len;) {
        at = (at + input_byte(&damage)) % bytes.len;
        ((char *)bytes.ptr)[at] = (char)input_byte(&damage);
    }
    ferry_in in = reader_over(bytes);
    problem why = {0};
    conn *heir = saved_read(&in, client_make_heir, old, &why);
    MUST(heir || (!sound && why.text[0]));
    if (heir) {
        client_switch_to(heir);
        conn_freeze(old);
        conn_discard(old);
        saved_revive(heir);
    }
    if (sound && conn_is_live(heir)) {
        connection_save(&again, heir);
        fuzz_expect_same(bytes, ferry_out_bytes(&again));
    }
    writer_free(&saved);
    writer_free(&again);
}

void fuzz_saved(ferry_str input) {
    ferry_str damage = input_word(&input);
    size_t cut = input_byte(&damage);
    cut = MIN(cut, input.len);
    fuzz_start(mirror_init, NULL);
    ferry_client *client = ferry_client_connect("http");
    ferry_client_send(client, (ferry_str){input.ptr, cut});
    if (!ferry_client_is_closed(client))
        connection_move(CONTAINER_OF(conn_all.next, conn, link), damage);
    ferry_client_send(client, text_after(input, cut));
    ferry_client_end(client);
    ferry_harness_advance(100000);
    ferry_harness_stop();
}
