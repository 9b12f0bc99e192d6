target_link_libraries(tls_record_test PRIVATE ${openssl_LINK_LIBRARIES})
target_include_directories(tls_record_test SYSTEM PRIVATE ${openssl_INCLUDE_DIRS})
