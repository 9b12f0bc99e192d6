# The page is part of the module, so a reload deploys both.
set(page ${CMAKE_CURRENT_LIST_DIR}/page.html)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/chat.c PROPERTIES
                            COMPILE_DEFINITIONS CHAT_PAGE="${page}" OBJECT_DEPENDS ${page})
