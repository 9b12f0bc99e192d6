/* A plain library, for linked.c to depend on. It is no module. */
__attribute__((visibility("default"))) int library_answer(void) {
    return 42;
}
