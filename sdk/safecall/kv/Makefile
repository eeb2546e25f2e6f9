# Builds the cache, kv.safe, its client and its stand-in for memcached into BUILD.
BUILD ?= .
UNDERPASS ?= underpass
CFLAGS ?= -O2
MEMORY_MIB ?= 64

WARNINGS = -Wall -Wextra -Werror

.PHONY: all
all: $(BUILD)/underpass-kv $(BUILD)/libunderpass-memcached.so

# It needs the real library in the global scope, also where a program loads that for itself alone.
$(BUILD)/libunderpass-memcached.so: $(wildcard memcached/*) kv.h $(BUILD)/kv.safe
	$(CC) $(CPPFLAGS) $(CFLAGS) $(WARNINGS) -D_GNU_SOURCE -fPIC -shared -I../include -I$(BUILD) $(LDFLAGS) \
		-o $@ $(filter %.c,$^) -lmemcached

$(BUILD)/underpass-kv: client.c kv.h $(BUILD)/kv.safe
	$(CC) $(CPPFLAGS) $(CFLAGS) $(WARNINGS) -I../include -I$(BUILD) $(LDFLAGS) -o $@ $<

.PHONY: $(BUILD)/kv.safe
$(BUILD)/kv.safe:
	$(UNDERPASS) safecall build library.c -o $@ --header $(BUILD)/kv_stubs.h -- \
		-Werror -DKV_MEMORY_MIB=$(MEMORY_MIB)
