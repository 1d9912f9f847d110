# docs/install.md describes these.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/libzab
PKGCONFIGDIR ?= $(LIBDIR)/pkgconfig
CMAKEDIR ?= $(LIBDIR)/cmake/zab

# Through the environment, where no character of a path needs quoting.
$(foreach name,DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR MANDIR DOCDIR PKGCONFIGDIR CMAKEDIR \
	BUILD VERSION ABI PROGRAMS,$(eval install uninstall: export $(name) := $$($(name))))

.PHONY: install uninstall dist symbols amalgamation
install: $(INSTALLED) ## Install the headers, libraries, programs and manuals under PREFIX
	@sh .packaging/install.sh install

uninstall: ## Remove what `make install` put there, given the same variables
	@sh .packaging/install.sh uninstall

dist: ## Pack the last commit as build/libzab-VERSION.tar.gz
	@test -e .git && git diff --quiet HEAD || \
		{ echo "make dist needs a git checkout with every change committed" >&2; exit 1; }
	@mkdir -p $(BUILD)
	git archive --prefix=libzab-$(VERSION)/ -o $(BUILD)/libzab-$(VERSION).tar.gz HEAD

symbols: $(BUILD)/libzab.so ## Rewrite the list of exported symbols, after a change of the API
	nm --dynamic --defined-only --format=posix $< >$(BUILD)/symbols
	{ echo $(SONAME); grep -o '^zab_[^ ]*' $(BUILD)/symbols | LC_ALL=C sort; } \
		>.packaging/symbols.txt

amalgamation: ## Join the library into zab.c and zab.h, in build/amalgamation
	$(PYTHON) .packaging/amalgamate.py $(BUILD)/amalgamation $(LIBRARY_SOURCES)
