/* HSA's function tables as ROCr lays them out, with the places of the functions that the stand-in has. */
#pragma once
#include "common.h"

enum { RING_PACKETS = 64, INVALID_PACKET = 1, DISPATCH_PACKET = 2, DRIVER_EVENTS = 4096 };

typedef struct {
    uint32_t major, bytes, step, reserved;
} table_version;

typedef struct {
    uint32_t type, features;
    struct {
        _Atomic uint16_t header;
        uint8_t body[62];
    } *packets;
    uint64_t doorbell;
    uint32_t size, reserved;
    uint64_t agent;
    atomic_bool is_followed; /* the SDK's: it saw the queue being made */
    uint32_t priority, cu_mask;
} hsa_queue;

struct queue_description {
    uint32_t version_to_size[3], priority;
    void *callback, *data;
    hsa_queue *queue;
    const uint32_t *cu_mask;
    uint32_t type, private_bytes, cu_mask_bits, rest[9];
};

struct executable {
    struct code *code;
    int device;
    struct executable *next;
};

typedef int create_queue_function(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data,
                                  uint32_t private_bytes, uint32_t group_bytes, hsa_queue **);

struct loader_api {
    void *functions_0_to_3[4];
    int (*get_code_info)(struct executable *, int attribute, uint64_t *value);
    void *create_reader;
    int (*iterate_executables)(int (*visit)(struct executable *, void *), void *data);
};

struct core_api {
    table_version version;
    void *init;
    int (*shut_down)(void);
    void *functions_2_to_6[5];
    create_queue_function *queue_create;
    void *soft_queue_create;
    int (*queue_destroy)(hsa_queue *);
    void *queue_inactivate;
    uint64_t (*queue_load_read_index)(hsa_queue *);
    void *functions_12_to_23[12];
    uint64_t (*queue_add_write_index)(hsa_queue *, uint64_t);
    void *functions_25_to_37[13];
    int (*signal_destroy)(uint64_t);
    void *functions_39_to_41[3];
    void (*signal_store_screlease)(uint64_t, int64_t);
    void *functions_43_to_83[41];
    int (*executable_destroy)(struct executable *);
    void *executable_load_code_object;
    int (*executable_freeze)(struct executable *, const char *options);
    void *functions_87_to_97[11];
    int (*get_extension_table)(uint16_t extension, uint16_t major, size_t bytes, struct loader_api *);
};

struct amd_api {
    table_version version;
    void *functions_0_to_32[33];
    int (*signal_create)(int64_t, uint32_t, const void *, uint64_t, uint64_t *);
    void *functions_34_to_85[52];
    int (*queue_create)(uint64_t agent, struct queue_description *,
                        uint32_t count); /* the table ends before it until 1.3.2 */
};

struct hsa_api {
    table_version version;
    struct core_api *core;
    struct amd_api *amd;
};
