# Builds and installs libanycall, its headers and its examples.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
BUILD ?= ../../target/anycall
CLANG ?= clang
CFLAGS ?= -O2 -g

VERSION := 0.1.0
SONAME := libanycall.so.1
HEADERS := $(wildcard include/*.h include/anycall/*.h lib/*.h ../../kernel/uapi/*.h)
OBJECTS := $(addprefix $(BUILD)/,calls.o load.o run.o vector.o)
FLAGS := -Wall -Wextra -Werror -fPIC -fvisibility=hidden -D_GNU_SOURCE -Iinclude -I../../kernel/uapi

.PHONY: all install
all: $(BUILD)/libanycall.a $(BUILD)/$(SONAME)

$(BUILD):
	mkdir -p $@

$(BUILD)/vector.bpf.o: lib/vector.c bpf-flags.txt $(HEADERS) | $(BUILD)
	$(CLANG) @bpf-flags.txt -Werror -Iinclude -c $< -o $@

$(BUILD)/calls.o: $(BUILD)/vector.bpf.o
$(BUILD)/calls.o: FLAGS += -DVECTOR_OBJECT='"$(BUILD)/vector.bpf.o"'

$(BUILD)/%.o: lib/%.c $(HEADERS) | $(BUILD)
	$(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/libanycall.a: $(OBJECTS)
	$(AR) rcsD $@ $^

$(BUILD)/$(SONAME): $(OBJECTS)
	$(CC) -shared -Wl,-soname,$(SONAME) $(LDFLAGS) $^ -lbpf -o $@

install: all
	install -Dm644 -t $(DESTDIR)$(PREFIX)/include include/anycall.h
	install -Dm644 -t $(DESTDIR)$(PREFIX)/include/anycall include/anycall/*.h
	install -Dm644 -t $(DESTDIR)$(PREFIX)/share/doc/anycall/examples examples/*.[ch]
	install -Dm644 -t $(DESTDIR)$(PREFIX)/share/doc/anycall/examples/memcached examples/memcached/*
	install -Dm644 -t $(DESTDIR)$(LIBDIR) $(BUILD)/libanycall.a $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $(DESTDIR)$(LIBDIR)/libanycall.so
	install -d $(DESTDIR)$(LIBDIR)/pkgconfig
	sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|' anycall.pc.in \
		>$(DESTDIR)$(LIBDIR)/pkgconfig/anycall.pc
