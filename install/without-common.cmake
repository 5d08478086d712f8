# llama-cpp-python forces llama.cpp's `common` library on in CMake's cache, and never loads it.
# An ordinary variable hides that entry. Pass this file as CMAKE_PROJECT_INCLUDE.
set(LLAMA_BUILD_COMMON OFF)
