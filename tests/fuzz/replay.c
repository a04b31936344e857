/* Stands in for libFuzzer in ordinary builds: runs a fuzz target once on each file named. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *count, char ***arguments);

static bool replay(FILE *file)
{
    long length = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    if (length < 0 || fseek(file, 0, SEEK_SET) != 0)
        return false;
    /* Exactly as long as the input, so that a sanitizer sees a read past its end. */
    size_t bytes = (size_t)length;
    uint8_t *data = malloc(bytes ? bytes : 1);
    bool whole = data && fread(data, 1, bytes, file) == bytes;
    if (whole)
        LLVMFuzzerTestOneInput(data, bytes);
    free(data);
    return whole;
}

int main(int count, char **arguments)
{
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&count, &arguments);
    for (int i = 1; i < count; i++) {
        FILE *file = fopen(arguments[i], "rb");
        bool replayed = file && replay(file);
        if (file)
            fclose(file);
        if (!replayed) {
            fprintf(stderr, "cannot read %s\n", arguments[i]);
            return EXIT_FAILURE;
        }
    }
    printf("replayed %d inputs\n", count - 1);
    return count > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
