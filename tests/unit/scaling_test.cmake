file(GLOB kv_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/worker/modules/kv/*.c)
target_sources(scaling_test PRIVATE ${kv_sources})
