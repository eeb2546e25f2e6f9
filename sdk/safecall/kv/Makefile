# Builds the cache, kv.safe, and its client into BUILD.
BUILD ?= .
UNDERPASS ?= underpass
CFLAGS ?= -O2
MEMORY_MIB ?= 64

$(BUILD)/underpass-kv: client.c kv.h $(BUILD)/kv.safe
	$(CC) $(CPPFLAGS) $(CFLAGS) -Wall -Wextra -Werror -I../include -I$(BUILD) $(LDFLAGS) -o $@ $<

.PHONY: $(BUILD)/kv.safe
$(BUILD)/kv.safe:
	$(UNDERPASS) safecall build library.c -o $@ --header $(BUILD)/kv_stubs.h -- \
		-Werror -DKV_MEMORY_MIB=$(MEMORY_MIB)
