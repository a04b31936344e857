# Compiles kernels.cl to SPIR-V and writes it as a C file. Run with -P, given CLANG, LLVM_SPIRV and
# OUTPUT.

# The device's own compiler optimises. LLVM's passes would bring in operations that SPIR-V lacks.
execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${CLANG} -c -cl-std=CL2.0 --target=spir64
  -emit-llvm -O2 -Xclang -disable-llvm-passes ${CMAKE_CURRENT_LIST_DIR}/kernels.cl -o ${OUTPUT}.bc)
execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${LLVM_SPIRV} --spirv-max-version=1.2
  ${OUTPUT}.bc -o ${OUTPUT}.spv)

file(READ ${OUTPUT}.spv bytes HEX)
string(REGEX REPLACE "(................................)" "\\1\n" bytes "${bytes}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," bytes "${bytes}")
file(WRITE ${OUTPUT} "/* Generated from kernels.cl. */
const unsigned char kvs_sycl_image[] = {\n${bytes}};
const unsigned kvs_sycl_image_bytes = sizeof kvs_sycl_image;\n")
