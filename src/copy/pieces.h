/* The kernel's table: strips, cut so that each piece is about one warp's share. */
#ifndef KVS_COPY_PIECES_H
#define KVS_COPY_PIECES_H

#include "copy/strip.h"

#include <kvstow/backend.h>

uint32_t kvs_pieces_count(const kvs_strips *list);
void kvs_pieces_write(const kvs_strips *list, kvstow_piece *table);

#endif
