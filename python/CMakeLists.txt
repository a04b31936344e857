# Puts the library and the program into the wheel's package. A wheel cannot hold symbolic links, so
# the library goes in under its soname.
install(FILES $<TARGET_FILE:kvstow> RENAME $<TARGET_SONAME_FILE_NAME:kvstow>
  DESTINATION kvstow/native COMPONENT python)
if(TARGET kvstow_program)
  set_target_properties(kvstow_program PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS kvstow_program RUNTIME DESTINATION kvstow/native COMPONENT python)
endif()
