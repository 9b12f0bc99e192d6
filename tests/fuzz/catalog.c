/* Catalogs, which come from another build of ferry and hold the names that its modules chose. One
 * that is accepted is then the target of a move by half a request and by a WebSocket. */
#include "tests/fuzz/fuzz.h"
#include "worker/move/saved.h"

static void connection_plan(const conn *c, const catalog *target) {
    plan p;
    problem why = {0};
    ferry_out saved = {0};
    plan_outcome outcome = plan_make(&p, c, target, &why);
    MUST((outcome == PLAN_MOVES) == !why.text[0]);
    if (outcome == PLAN_MOVES || outcome == PLAN_LOSES)
        MUST(p.count <= PIPELINE_LONGEST && saved_write(&saved, c, &p, &why) == 0);
    writer_free(&saved);
}

void fuzz_catalog(ferry_str input) {
    catalog target;
    ferry_in in = reader_over(input);
    if (catalog_unpack(&target, &in) == 0) {
        fuzz_start(mirror_init, NULL);
        ferry_client_send(ferry_client_connect("http"), FERRY_STR("GET /users/a HTTP/1.1\r\nHo"));
        ferry_client_send(ferry_client_connect("http"), FERRY_STR(MIRROR_UPGRADE("/socket/echo")));
        LIST_EACH(conn, c, &conn_all, link) connection_plan(c, &target);
        ferry_harness_stop();
    }
    catalog_fini(&target);
}
