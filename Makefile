# `make` builds build/ckptfs; the other targets for users are install, uninstall, dist and deb.
# `make check` runs the quick tests, and `make compile_commands.json` serves an editor.
# `make SANITIZE=address,undefined BUILD=build/asan` builds a checked one.
VERSION = 0.2.0
BUILD ?= build
CFLAGS ?= -O2 -g
PREFIX ?= /usr/local
ZSH_COMPLETIONS ?= $(PREFIX)/share/zsh/site-functions

CORE_PACKAGES = libprotobuf-c zlib libxxhash yajl libpng libzstd
PACKAGES = fuse3 $(CORE_PACKAGES)
# These are loaded when an address is opened, so only their headers are needed here.
LOADED_PACKAGES = libcurl expat
WARNINGS = -Wall -Wextra -Wshadow -Wmissing-prototypes -Wno-unused-parameter
ALL_CPPFLAGS := -I. -isystem $(BUILD)/gen -D_GNU_SOURCE -DCKPTFS_VERSION='"$(VERSION)"' \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) $(LOADED_PACKAGES))) $(CPPFLAGS)
ALL_CFLAGS = -std=c11 -pthread $(WARNINGS) $(CFLAGS) \
	$(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
CORE_LIBS := $(shell pkg-config --libs $(CORE_PACKAGES)) -lm
LIBS := $(shell pkg-config --libs fuse3) $(CORE_LIBS)

PROTOS = $(BUILD)/gen/program_desc.pb-c $(BUILD)/gen/onnx_model.pb-c
PROTO_HEADERS = $(PROTOS:=.h)
vpath %.proto core/format/paddle core/format/onnx
objects = $(patsubst %.c,$(BUILD)/%.o,$(sort $(shell find $(1) -name '*.c')))
CORE := $(call objects,core) $(PROTOS:=.o)
TREE := $(call objects,fs/tree fs/edit)
PROGRAM := $(call objects,fs/mount fs/cmd)

all: $(BUILD)/ckptfs

$(BUILD)/ckptfs: $(PROGRAM) $(TREE) $(BUILD)/libckptfs.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

TEST_PROGRAMS = $(addprefix $(BUILD)/tests/c/,call crowd cuts faults operations)
test-programs: $(TEST_PROGRAMS) $(BUILD)/tests/model/model $(BUILD)/examples/list

check:
	$(MAKE) -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) all test-programs
	scripts/check $(BUILD)

$(BUILD)/examples/list: %: %.o $(BUILD)/libckptfs.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(CORE_LIBS)

$(TEST_PROGRAMS): %: %.o $(addprefix $(BUILD)/tests/c/,files.o simulator.o trial.o) $(TREE) $(BUILD)/libckptfs.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/tests/model/model: $(call objects,tests/model) $(BUILD)/tests/c/files.o $(TREE) $(BUILD)/libckptfs.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/fuzzer: $(call objects,tests/fuzz) $(BUILD)/tests/c/files.o $(TREE) $(BUILD)/libckptfs.a
	$(CC) $(ALL_CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/libckptfs.a: $(CORE)
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/%.o: %.c | $(PROTO_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MD -MP -c -o $@ $<

# These two hold the version.
$(BUILD)/fs/cmd/main.o $(BUILD)/core/remote/http.o: Makefile

$(PROTOS:=.o): %.o: %.c
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c -o $@ $<

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: %.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $(<F)

ROOTED = $(DESTDIR)$(PREFIX)

install: $(BUILD)/ckptfs
	install -D -m 755 $< "$(ROOTED)/bin/ckptfs"
	install -D -m 644 packaging/ckptfs.1 "$(ROOTED)/share/man/man1/ckptfs.1"
	install -D -m 644 packaging/ckptfs.bash "$(ROOTED)/share/bash-completion/completions/ckptfs"
	install -D -m 644 packaging/ckptfs.zsh "$(DESTDIR)$(ZSH_COMPLETIONS)/_ckptfs"
	install -D -m 644 -t "$(ROOTED)/share/doc/ckptfs" README.md CHANGELOG.md CONTRIBUTING.md LICENSE
	install -D -m 644 -t "$(ROOTED)/share/doc/ckptfs/docs" docs/*.md docs/*.png

uninstall:
	rm -f "$(ROOTED)/bin/ckptfs" "$(ROOTED)/share/man/man1/ckptfs.1" \
		"$(ROOTED)/share/bash-completion/completions/ckptfs" "$(DESTDIR)$(ZSH_COMPLETIONS)/_ckptfs"
	rm -rf "$(ROOTED)/share/doc/ckptfs"

# Of the last commit.
dist:
	@mkdir -p $(BUILD)
	git archive --prefix=ckptfs-$(VERSION)/ -o $(BUILD)/ckptfs-$(VERSION).tar.gz HEAD

deb: $(BUILD)/ckptfs
	MAKE="$(MAKE)" packaging/make-deb $(VERSION) $(BUILD)

# What clang-tidy needs to read a file.
compile-flags: $(PROTO_HEADERS)
	@printf '%s\n' -std=c11 $(ALL_CPPFLAGS) $(WARNINGS)

SOURCES = $(sort $(shell find core examples fs tests -name '*.c'))
# A quote is escaped once for the command, and once more for JSON.
JSON_FLAGS = -std=c11 $(subst ",\\\",$(subst ',,$(ALL_CPPFLAGS))) $(WARNINGS)

compile_commands.json: $(PROTO_HEADERS)
	@for file in $(SOURCES); do \
		printf '{"directory": "%s", "file": "%s", "command": "%s"}\n' \
			"$$PWD" $$file '$(CC) $(JSON_FLAGS) -c '$$file; \
	done | sed '1s/^/[/; $$!s/$$/,/; $$s/$$/]/' >$@

clean:
	rm -rf $(BUILD) compile_commands.json

.PHONY: all check compile_commands.json install uninstall dist deb test-programs compile-flags clean
.SECONDARY:
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
