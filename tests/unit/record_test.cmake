target_link_libraries(record_test PRIVATE ${openssl_LINK_LIBRARIES})
target_include_directories(record_test SYSTEM PRIVATE ${openssl_INCLUDE_DIRS})
