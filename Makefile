CACHE := $(or $(SLIPWAY_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/slipway)
PROGRAMS ?= ...

# Static programs run on the host and in the guest alike, and everything shares one build cache.
export CGO_ENABLED := 0
export PATH := $(CACHE)/bin:$(PATH)

.PHONY: build lab demo scenarios eval render vendor-hashes

build:
	go build -C go -ldflags='-s -w' -o ../build/ ./cmd/$(PROGRAMS)

lab:
	@tests/tools/install kubernetes etcd runtime guest $(basename $(notdir $(wildcard tests/tools/*.sh)))

demo: PROGRAMS = slipway
demo: build
	@tests/tools/install kubernetes etcd runtime guest
	@go test -C tests -c -o ../build/demo ./scenarios
	@build/demo -test.run '^TestReboot$$' -narrate

scenarios: lab build
	@tests/scenarios/run '$(RUN)'

eval:
	@tests/eval/run '$(RUN)'

render:
	go run -C tests ./generate -hosts '$(HOSTS)' rendered

vendor-hashes:
	go run -C tests ./generate vendor-hashes
