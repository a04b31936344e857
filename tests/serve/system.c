/* What serve asks of the system: children, sockets and patterns. The test is its own child. */
#include "os/system.h"
#include "os/file.h"
#include "os/program/child.h"
#include "os/program/places.h"
#include "os/program/socket.h"
#include "os/program/start.h"
#include "os/program/text.h"

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define PATIENCE_MS 120000
#define OUTPUT "child's output é"

static const char *self;

static const char *const *own_variables(void)
{
    return (const char *const *)kvs_program_variables();
}

static void wait_a_moment(int *waited_ms)
{
    assert_true((*waited_ms += 10) < PATIENCE_MS);
    kvs_pause_ns(10 * KVS_NS_PER_MS);
}

/* ---- As the child -------------------------------------------------------------------------- */

static int echo(char **words)
{
    for (; *words; words++)
        kvs_console_print(stdout, "[%s]", *words);
    for (char *const *each = kvs_program_variables(); *each; each++)
        if (kvs_matches("GIVEN=*", *each))
            kvs_console_print(stdout, "%s", *each);
    return 7;
}

static int linger(void)
{
    for (int i = 0; i < PATIENCE_MS / 100; i++)
        kvs_pause_ns(100 * KVS_NS_PER_MS);
    return 0;
}

static int listen_and_linger(const char *path, const char *port)
{
    int number = (int)strtol(port, NULL, 10);
    kvs_socket listener =
        number ? kvs_listen_on_host("127.0.0.1", &number, 0) : kvs_listen_on_path(path);
    return listener == KVS_NO_SOCKET ? 1 : linger();
}

static int look_after(char **command)
{
    kvs_child child;
    return kvs_child_start(&child, (const char *const *)command, own_variables(), NULL) ? linger()
                                                                                        : 1;
}

/* ---- Children ------------------------------------------------------------------------------ */

static void assert_prints(const char *const *command, const char *const *variables,
                          const char *expected)
{
    kvs_child child;
    assert_true(kvs_child_start(&child, command, variables, OUTPUT));
    for (int waited_ms = 0; kvs_child_is_alive(&child);)
        wait_a_moment(&waited_ms);
    kvs_buffer output = {0};
    assert_int_equal(kvs_file_read_all(OUTPUT, KVS_MIB, &output), 0);
    assert_int_equal(kvs_files.remove(OUTPUT), 0);
    assert_string_equal(kvs_buffer_text(&output), expected);
    kvs_buffer_free(&output);
    char how[96];
    kvs_child_describe_end(&child, how, sizeof how);
    assert_string_equal(how, "exited with status 7");
}

static void a_child_gets_its_words_and_variables_as_they_are(void **state)
{
    (void)state;
    const char *variables[1024] = {"GIVEN=Zoë \"東京\" 🙂"};
    for (size_t i = 0; own_variables()[i] && i + 2 < KVS_COUNT_OF(variables); i++)
        variables[i + 1] = own_variables()[i];
    assert_prints(
        WORDS(self, "echo", "", "a b", "{\"a\": \"\\\"\"}", "C:\\a b\\", "\\\\x\\", "\\\"", "*",
              "%PATH% $PATH & ^", "a\nb\t", "Zoë 東京 🙂"),
        variables,
        "[][a b][{\"a\": \"\\\"\"}][C:\\a b\\][\\\\x\\][\\\"][*][%PATH% $PATH & ^][a\nb\t]"
        "[Zoë 東京 🙂]GIVEN=Zoë \"東京\" 🙂");
}

#ifdef _WIN32
static void a_batch_file_gets_words_and_no_orders(void **state)
{
    (void)state;
    FILE *script = fopen("a wrapper.bat", "wb");
    assert_non_null(script);
    fprintf(script, "@\"%s\" echo %%*\r\n@exit /b %%errorlevel%%\r\n", self);
    fclose(script);
    assert_prints(WORDS(".\\a wrapper", "a&b", "c d\\", "e,f", "|g^"), own_variables(),
                  "[a&b][c d\\][e,f][|g^]");
    kvs_child child;
    assert_false(kvs_child_start(&child, WORDS(".\\a wrapper", "\"&x"), own_variables(), NULL));
    assert_non_null(strstr(kvs_message(), "a batch file cannot be given quotes"));
    assert_false(kvs_child_start(&child, WORDS(".\\a wrapper", "%PATH%"), own_variables(), NULL));
    assert_int_equal(kvs_files.remove("a wrapper.bat"), 0);
    assert_false(kvs_child_start(&child, WORDS(".\\a wrapper"), own_variables(), NULL));
    assert_string_equal(kvs_message(), "there is no program .\\a wrapper");
}
#endif

static bool is_any(const char *library)
{
    return *library;
}

static bool answers(const kvs_address *address)
{
    kvs_socket connection = kvs_connect(address);
    if (connection != KVS_NO_SOCKET)
        kvs_socket_close(connection);
    return connection != KVS_NO_SOCKET;
}

static void start_listener(kvs_child *child, kvs_address *address, bool through_another)
{
    assert_true(kvs_address_for_child(".", (unsigned)kvs_process_id(), address));
    char port[16];
    snprintf(port, sizeof port, "%d", address->port);
    const char *const *command = WORDS(self, "look-after", self, "listen", address->path, port);
    assert_true(kvs_child_start(child, command + (through_another ? 0 : 2), own_variables(), NULL));
    for (int waited_ms = 0; !answers(address);)
        wait_a_moment(&waited_ms);
}

static void stop_listener(kvs_child *child, const kvs_address *address)
{
    kvs_child_stop(child, 0);
    for (int waited_ms = 0; answers(address);)
        wait_a_moment(&waited_ms);
    if (!address->port)
        kvs_files.remove(address->path);
}

static void a_listener_is_known_by_its_address_and_so_is_its_code(void **state)
{
    (void)state;
    kvs_child child;
    kvs_address address;
    start_listener(&child, &address, false);
    uint64_t listener = kvs_address_listener(&address);
    assert_true(listener == child.process || (address.port && !listener));
    assert_true(kvs_child_includes(&child, child.process));
    assert_false(kvs_child_includes(&child, kvs_process_id()));
    kvs_buffer paths = {0}, program = {0};
    kvs_list_process_code(child.process, is_any, &paths);
    const char *last = "";
    for (size_t at = 0; at < paths.length; at += strlen(last) + 1)
        assert_true(kvs_is_file(last = paths.bytes + at));
    assert_int_equal(kvs_file_read_all(last, KVS_GIB, &program), 0);
#ifndef LAUNCHER
    assert_non_null(kvs_find_bytes(program.bytes, program.length, __func__, strlen(__func__)));
#endif
    assert_true(last > paths.bytes);
    kvs_buffer_free(&paths);
    kvs_buffer_free(&program);
    stop_listener(&child, &address);
}

static void the_child_of_a_killed_process_dies_too(void **state)
{
    (void)state;
    kvs_child child;
    kvs_address address;
    start_listener(&child, &address, true);
    stop_listener(&child, &address);
}

/* ---- Sockets and text ---------------------------------------------------------------------- */

static void a_port_in_use_is_refused(void **state)
{
    (void)state;
    int port = 0;
    kvs_socket first = kvs_listen_on_host("127.0.0.1", &port, 0);
    assert_true(first != KVS_NO_SOCKET && port > 0);
    assert_int_equal(kvs_socket_own_end(first), KVS_END_LOOPBACK);
    assert_true(kvs_listen_on_host("127.0.0.1", &port, 0) == KVS_NO_SOCKET);
    assert_string_equal(kvs_message(), "Address already in use");
    kvs_socket_close(first);
}

static void a_star_stands_for_any_bytes_and_nothing_else_is_special(void **state)
{
    (void)state;
    static const char *const matching[][2] = {
        {"", ""},          {"**", ""},           {"a*", "a"},
        {"*/x", "/a/x/x"}, {"*ab*c", "aabxabc"}, {"a*b", "a*xb"}};
    static const char *const others[][2] = {{"", "a"},    {"a", ""},  {"*.sock", "a.socks"},
                                            {"a*a", "a"}, {"?", "a"}, {"a", "*"}};
    for (size_t i = 0; i < KVS_COUNT_OF(matching); i++)
        assert_true(kvs_matches(matching[i][0], matching[i][1]));
    for (size_t i = 0; i < KVS_COUNT_OF(others); i++)
        assert_false(kvs_matches(others[i][0], others[i][1]));
}

static void text_is_found_up_to_its_last_byte(void **state)
{
    (void)state;
    static const char bytes[] = "ab\0abc";
    assert_ptr_equal(kvs_find_bytes(bytes, 6, "abc", 3), bytes + 3);
    assert_null(kvs_find_bytes(bytes, 5, "abc", 3));
    assert_null(kvs_find_bytes(bytes, 2, "abc", 3));
    assert_true(kvs_has_in_any_case("an API-Key", "api-key") && kvs_has_in_any_case("", ""));
    assert_false(kvs_has_in_any_case("an api-ke", "api-key"));
}

int main(int argc, char **argv)
{
    if (!kvs_program_start(&argc, &argv))
        return 1;
#ifdef LAUNCHER
    self = LAUNCHER;
#else
    self = argv[0];
#endif
    if (argc > 1 && strcmp(argv[1], "echo") == 0)
        return echo(argv + 2);
    if (argc > 3)
        return strcmp(argv[1], "listen") == 0 ? listen_and_linger(argv[2], argv[3])
                                              : look_after(argv + 2);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_gets_its_words_and_variables_as_they_are),
#ifdef _WIN32
        cmocka_unit_test(a_batch_file_gets_words_and_no_orders),
#endif
        cmocka_unit_test(a_listener_is_known_by_its_address_and_so_is_its_code),
        cmocka_unit_test(the_child_of_a_killed_process_dies_too),
        cmocka_unit_test(a_port_in_use_is_refused),
        cmocka_unit_test(a_star_stands_for_any_bytes_and_nothing_else_is_special),
        cmocka_unit_test(text_is_found_up_to_its_last_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
