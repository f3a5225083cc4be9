/* What HIP asks of the stand-in HSA runtime. */
#pragma once
#include "table.h"

enum { QUEUES = 4, EVERY_QUEUE = -1 };

extern bool hsa_went_down;
extern int (*hsa_device_of)(const void *address);

void hsa_fill_table(struct table *table);
hsa_queue *ring_create(int device);
void ring_write(hsa_queue *queue, uint64_t end, bool rings_doorbell);
struct executable *gpu_load(struct code *code, int device);
void gpu_unload(struct executable *executable);
int hsa_init(void);
bool gpu_is_usable(void);
const struct hooks *gpu_hooks(void);
void gpu_create_queue(int device, int queue);
void gpu_submit(struct work work);
void gpu_wait(int device, int queue);
