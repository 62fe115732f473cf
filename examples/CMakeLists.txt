add_executable(train_jagged train_jagged.cpp)
target_link_libraries(train_jagged PRIVATE crenel::crenel)
add_test(NAME train_jagged COMMAND train_jagged)
