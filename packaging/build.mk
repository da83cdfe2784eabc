# make install [PREFIX=/usr/local] [DESTDIR=]    everything
# make install-plugin                            the NCCL plugin alone; needs no SimGrid
# make uninstall
# make dist                                      a relocatable archive, in $(BUILD)
# make deb                                       a Debian package, in $(BUILD)

PREFIX ?= /usr/local
ROOT = $(DESTDIR)$(PREFIX)

# The command looks for its libraries in ../lib, so the installed tree has the build tree's shape.
INSTALLED_LIBRARIES = $(patsubst $(BUILD)/%,%,$(filter $(BUILD)/lib/%,$(PRODUCTS)))
INSTALLED_HEADERS := $(notdir $(wildcard core/include/railyard*.h))
INSTALLED_MANUAL := share/man/man1/railyard.1
INSTALLED_COMPLETION := share/bash-completion/completions/railyard
INSTALLED_PKG_CONFIG := lib/pkgconfig/railyard.pc
INSTALLED_CMAKE := lib/cmake/Railyard

# What runs the built command, when that is for another processor: such as qemu-aarch64.
EMULATOR ?=

# Without this the loader would not find a library that is new to /usr/local/lib.
refresh_loader = $(if $(DESTDIR),,if [ -w /etc/ld.so.cache ]; then /sbin/ldconfig; fi)

.PHONY: install install-plugin uninstall dist deb

install-plugin: plugin
	install -D -m 644 -t '$(ROOT)/lib' $(BUILD)/lib/libnccl-net-railyard.so
	$(refresh_loader)

install: all
	install -D -t '$(ROOT)/bin' $(BUILD)/bin/railyard packaging/railyard-cluster-report
	install -d $(patsubst %,'$(ROOT)/%',$(sort $(dir $(INSTALLED_LIBRARIES) $(INSTALLED_MANUAL) \
		$(INSTALLED_COMPLETION) $(INSTALLED_PKG_CONFIG)))) '$(ROOT)/share/doc/railyard'
	set -e; cd $(BUILD); for file in $(addsuffix *,$(INSTALLED_LIBRARIES)); do \
		target='$(if $(filter /%,$(firstword $(ROOT))),,$(CURDIR)/)$(ROOT)'/$$file; \
		if [ -L $$file ]; then ln -sf $$(readlink $$file) "$$target"; \
		elif [ "$${file##*/railyard-}" != $$file ]; then install $$file "$$target"; \
		else install -m 644 $$file "$$target"; fi; \
	done
	install -D -m 644 -t '$(ROOT)/include' $(addprefix core/include/,$(INSTALLED_HEADERS))
	umask 022; $(EMULATOR) $(BUILD)/bin/railyard help --man >'$(ROOT)/$(INSTALLED_MANUAL)'
	umask 022; $(EMULATOR) $(BUILD)/bin/railyard help --bash >'$(ROOT)/$(INSTALLED_COMPLETION)'
	umask 022; { printf 'prefix=%s\nversion=%s\n' '$(PREFIX)' $(VERSION); \
		cat packaging/railyard.pc.in; } >'$(ROOT)/$(INSTALLED_PKG_CONFIG)'
	install -D -m 644 -t '$(ROOT)/$(INSTALLED_CMAKE)' packaging/RailyardConfig.cmake
	umask 022; sed 's/@VERSION@/$(VERSION)/' packaging/RailyardConfigVersion.cmake.in \
		>'$(ROOT)/$(INSTALLED_CMAKE)/RailyardConfigVersion.cmake'
	umask 022; cp -R --no-preserve=mode --parents $(wildcard README.md CHANGELOG.md LICENSE docs traces/library) \
		$(filter-out %.mk %_test.sh,$(wildcard examples/*)) packaging/cluster-report.sbatch \
		'$(ROOT)/share/doc/railyard'
	$(refresh_loader)

uninstall:
	rm -f $(patsubst %,'$(ROOT)/%'*,$(INSTALLED_LIBRARIES))
	rm -f $(patsubst %,'$(ROOT)/%',bin/railyard bin/railyard-cluster-report $(INSTALLED_MANUAL) \
		$(INSTALLED_COMPLETION) $(INSTALLED_PKG_CONFIG) $(addprefix include/,$(INSTALLED_HEADERS)))
	rm -rf '$(ROOT)/lib/railyard' '$(ROOT)/$(INSTALLED_CMAKE)' '$(ROOT)/share/doc/railyard'
	$(refresh_loader)

DIST_NAME = railyard-$(VERSION)-$(firstword $(subst -, ,$(MACHINE)))
dist: all
	rm -rf $(BUILD)/dist
	$(MAKE) --no-print-directory install PREFIX=/$(DIST_NAME) DESTDIR=$(BUILD)/dist
	packaging/make-dist $(BUILD)/dist/$(DIST_NAME) $(BUILD)/$(DIST_NAME).tar.gz

deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) --no-print-directory install PREFIX=/usr DESTDIR=$(BUILD)/deb/debian/railyard
	packaging/make-deb $(BUILD)/deb $(VERSION) $(BUILD)
