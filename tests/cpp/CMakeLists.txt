find_package(GTest QUIET)
crenel_require(GTest libgtest-dev)

# One program per file, so that work on one kernel rebuilds one test.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp)
foreach(source IN LISTS test_sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE .)
  target_compile_options(${name} PRIVATE -O1)
  target_link_libraries(${name} PRIVATE crenel crenel_highway GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
