# Conversation files need the system layer's files, which come with the disk tier.
if(KVSTOW_DISK)
  file(GLOB file_sources CONFIGURE_DEPENDS *.c)
  target_sources(kvstow_objects PRIVATE ${file_sources})
endif()
