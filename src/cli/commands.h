/* The subcommands, each in the file of its name; unpin is with pin. */
#ifndef KVS_CLI_COMMANDS_H
#define KVS_CLI_COMMANDS_H

#include "cli/command.h"

extern const kvs_command kvs_command_ls;
extern const kvs_command kvs_command_stats;
extern const kvs_command kvs_command_verify;
extern const kvs_command kvs_command_rm;
extern const kvs_command kvs_command_purge;
extern const kvs_command kvs_command_gc;
extern const kvs_command kvs_command_pin;
extern const kvs_command kvs_command_unpin;
extern const kvs_command kvs_command_export;
extern const kvs_command kvs_command_import;
extern const kvs_command kvs_command_bench;
extern const kvs_command kvs_command_doctor;
extern const kvs_command kvs_command_serve;
extern const kvs_command kvs_command_version;

#endif
