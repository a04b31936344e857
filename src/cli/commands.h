/* The subcommands, each in the file of its name. */
#ifndef KVS_CLI_COMMANDS_H
#define KVS_CLI_COMMANDS_H

#include "cli/command.h"

extern const kvs_command kvs_command_bench;
extern const kvs_command kvs_command_doctor;
extern const kvs_command kvs_command_version;

#endif
