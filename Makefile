CACHE := $(or $(SLIPWAY_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/slipway)
INSTALL := tests/tools/install
PROGRAMS ?= ...

# Static programs run on the host and in the guest alike, and everything shares one build cache.
export CGO_ENABLED := 0
export PATH := $(CACHE)/bin:$(PATH)

.PHONY: build
build:
	go build -C go -ldflags='-s -w' -o ../build/ ./cmd/$(PROGRAMS)
