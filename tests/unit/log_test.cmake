target_link_options(log_test PRIVATE -Wl,--wrap=clock_gettime)
