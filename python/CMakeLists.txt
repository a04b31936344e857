# Puts the libraries and the program into the wheel's package, where each finds the others beside
# itself. A wheel cannot hold symbolic links, so a library goes in under its soname.
foreach(target kvstow kvstow_s3 kvstow_program)
  if(TARGET ${target})
    if(NOT target STREQUAL kvstow_program)
      set_property(TARGET ${target} PROPERTY VERSION)
    endif()
    set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN)
    install(TARGETS ${target}
      LIBRARY DESTINATION kvstow/native COMPONENT python NAMELINK_SKIP
      RUNTIME DESTINATION kvstow/native COMPONENT python)
  endif()
endforeach()
