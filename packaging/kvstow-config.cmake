# find_package(kvstow) gives kvstow::kvstow and kvstow::kvstow_s3, and each with _static.
# Found by way of /lib, which is a link to /usr/lib, the targets would take / for their prefix.
get_filename_component(_kvstow_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_kvstow_folder}/kvstow-targets.cmake")
unset(_kvstow_folder)
