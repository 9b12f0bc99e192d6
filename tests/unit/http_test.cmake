target_sources(http_test PRIVATE system/modules/web.c)
