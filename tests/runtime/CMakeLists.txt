add_subdirectory(fake)
